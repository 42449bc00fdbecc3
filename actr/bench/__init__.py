"""`actr bench`: the paper's experiments on a directory of meshes."""
