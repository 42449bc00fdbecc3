"""What Blender and the worker share. Imports only numpy, embreex, websockets and platformdirs.

The world is Blender's: right-handed, Z up. Angles are degrees unless a name says otherwise.
"""
