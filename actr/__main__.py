from actr.cli import main

main()
