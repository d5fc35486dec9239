"""What `save` may do to this request. The planner does it, since it bears on every cut."""

from ctxsvc.pipeline.job import Job


def set_terms(job: Job) -> None:
    saving, body = job.request.saving, job.body
    if saving.level != "off":
        saving = saving._replace(
            has_long_cache=body.has_long_cache, provider_may_drop=body.provider_may_drop
        )
        job.request = job.request._replace(saving=saving)
