"""Input files, camera files, record serialization, the stage cache and result directories."""
