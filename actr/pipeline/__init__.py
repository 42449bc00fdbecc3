"""The stages, image → prediction → blocks → orbit → views → mesh, and the routes that connect them.

Stages import their libraries when they run, so that a cached stage, or a plan on a mesh, loads no torch.
"""
