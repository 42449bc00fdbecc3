"""Planning on a mesh, replanning, and comparing with baseline orbits."""

from dataclasses import replace
from typing import Any

import bpy
from bpy.props import FloatProperty

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from .. import handlers, results, worker_client
from ..modal_operator import ModalOperator, Steps, wait_for_object_mode
from ..preferences import has_worker
from ..scene_options import build_settings, get_job_settings, get_options, read_option_values
from ..selection import follow_selection, get_result, get_selected_meshes


class PlanOnSelection(ModalOperator, bpy.types.Operator):
    """Plan an orbit around the selected mesh, and mark what the first view hides with blocks"""

    bl_idname, bl_label = "actr.plan", "Plan on Selection"

    def iter_steps(self) -> Steps:
        from actr.core.jobs import MeshJob
        from actr.core.mesh import Mesh
        from actr.core.orbits import Viewpoint
        from actr.core.planning import plans
        from actr.core.planning.visibility import VisibilityCache
        from actr.core.rpc.messages import JobReply
        from actr_render.props import scene_prop
        from actr_render.renderer import render_reference_image
        from actr_render.scene import result_collection
        from actr_render.scene.plan_state import ScenePlan

        context: Any = bpy.context
        yield "Reading the mesh", 0.0
        values, vertex_group = read_option_values(context), get_options(context).vertex_group
        settings, objects, visibility = build_settings(values), get_selected_meshes(context), None
        name, session_uids = objects[0].name, {member.session_uid for member in objects}
        is_paper = settings.orbit.planner == "paper"
        with scene_prop(objects) as prop:
            mesh, warnings = Mesh(prop.mesh.vertices, prop.mesh.faces), prop.notes
            importance = prop.read_group_weights(vertex_group) if vertex_group else None
            image = render_reference_image(prop, settings.elevation) if is_paper else None
        yield "Sampling the surface", 0.2
        if is_paper:
            reply = yield from worker_client.run_job(MeshJob(mesh, image, settings))
        else:
            hypotheses = plans.build_hypotheses(mesh, importance=importance)
            visibility = VisibilityCache(hypotheses, Viewpoint.from_mesh(mesh, settings.elevation))
            yield "Planning the orbit", 0.4
            plan = plans.plan_on_surface(visibility, settings.orbit)
            orbit_visibility = plans.compute_orbit_visibility(visibility, plan)
            reply = JobReply(plan=plan, visibility=orbit_visibility, cameras=tuple(plan.orbit.cameras()))
        yield from wait_for_object_mode()
        collection = result_collection.create_collection(context.scene, f"{name} orbit")
        subjects = [member for member in context.scene.objects if member.session_uid in session_uids]
        reply = replace(reply, warnings=(*warnings, *reply.warnings))
        results.show_result(context, collection, reply, subjects, values, vertex_group)
        get_options(context).show_helpers = True
        if visibility:
            ScenePlan(collection).cache_visibility(visibility)


class Replan(ModalOperator, bpy.types.Operator):
    """Plan the orbit again, after moving or changing the mesh, or to discard a hand-shaped orbit"""

    bl_idname, bl_label = handlers.REPLAN_OPERATOR, "Replan"

    def invoke(self, context: Any, event: Any) -> Any:
        if keys.IS_HAND_SHAPED.get(get_result(context)) and not bpy.app.background:
            title = "Discard the hand-shaped orbit?"
            return context.window_manager.invoke_confirm(self, event, title=title, confirm_text="Replan")
        return super().invoke(context, event)

    def iter_steps(self) -> Steps:
        from actr_render.scene import plan_state

        context: Any = bpy.context
        yield "Planning the orbit", 0.5
        plan_state.clear_cache()
        plan, settings = plan_state.ScenePlan(follow_selection(context)), get_job_settings(context).orbit
        try:
            plan.replan(settings)
        except plan_state.SubjectsChangedError:
            if context.mode != "OBJECT":
                bpy.ops.object.mode_set(mode="OBJECT")
            plan.rebuild(settings)
            handlers.apply_helper_visibility(context)
            self.report({"INFO"}, "The mesh has changed, so it has new blocks")
        handlers.finish_orbit_change(context, has_undo_step=context.mode == "OBJECT")


class WeighBlocks(ModalOperator, bpy.types.Operator):
    """Change the weight of the blocks that are selected in Edit Mode, and replan"""

    bl_idname, bl_label = "actr.weigh_blocks", "Weigh Blocks"

    factor: FloatProperty(name="Factor", default=4, min=0, description="What the weights are multiplied by")

    def iter_steps(self) -> Steps:
        from actr_render.scene import block_objects, plan_state

        yield "Planning the orbit", 0.5
        plan = plan_state.ScenePlan(follow_selection(bpy.context))
        if plan.block_object.mode != "EDIT":
            raise ActrError("Select some of the blocks in Edit Mode first.")
        bpy.ops.object.mode_set(mode="OBJECT")
        try:
            block_count = block_objects.scale_selected_blocks(plan.block_object, self.factor)
        finally:
            bpy.ops.object.mode_set(mode="EDIT")
        if not block_count:
            raise ActrError("No block is selected.")
        plan.apply_settings(get_job_settings(bpy.context).orbit)
        handlers.finish_orbit_change(bpy.context, has_undo_step=False)


class CompareOrbits(ModalOperator, bpy.types.Operator):
    """Draw the static, the random and the paper's orbit beside this one, and say how much of the surface each sees"""

    bl_idname, bl_label = "actr.compare_orbits", "Compare"

    def iter_steps(self) -> Steps:
        from actr.core import orbits
        from actr.core.jobs import MeshJob
        from actr_render.scene import orbit_objects
        from actr_render.scene.plan_state import ScenePlan

        context: Any = bpy.context
        yield "Comparing orbits", 0.0
        plan, settings = ScenePlan(follow_selection(context)), get_job_settings(context)
        if lookup.have_subjects_moved(plan.collection):
            raise ActrError("The mesh has moved since its orbit was planned. Press Replan first.")
        session_uid, orbit_options = plan.collection.session_uid, keys.ORBIT_OPTIONS.get(plan.collection)
        elevation, limits = plan.reference_view.elevation, settings.orbit.limits
        baselines = {
            "static": orbits.build_static_elevations(elevation, limits),
            "random": orbits.build_random_elevations(elevation, limits, settings.orbit.seed),
        }
        if has_worker(context):
            paper_settings = replace(settings, elevation=elevation, orbit=replace(settings.orbit, planner="paper"))
            reply = yield from worker_client.run_job(MeshJob(*plan.read_mesh_and_image(), paper_settings))
            assert reply.plan is not None
            baselines["paper"] = reply.plan.orbit.elevations
        yield from wait_for_object_mode()
        plan = ScenePlan(results.find_result_again(session_uid))
        if keys.ORBIT_OPTIONS.get(plan.collection) != orbit_options:
            raise ActrError("The limits changed during the comparison. Press Compare again.")
        lines = []
        for name, elevations in baselines.items():
            seen, well_seen = plan.compute_coverage(elevations)
            lines.append(f"{name.capitalize()} ({orbit_objects.BASELINE_COLORS[name]}): {seen:.1%}, {well_seen:.1%}")
        if "paper" not in baselines:
            lines.append("Paper: needs the worker")
        keys.BASELINE_SUMMARY.set(plan.collection, "\n".join(lines))
        orbit_objects.create_baseline_curves(
            plan.collection, {name: plan.to_orbit(elevations) for name, elevations in baselines.items()}
        )


CLASSES = [PlanOnSelection, Replan, WeighBlocks, CompareOrbits]
