"""A kind of worker whose jobs are not the manager's host's, and which takes over any job by failing to find it."""

from tunery_workers.local import LocalWorker


class FarWorker(LocalWorker):
    on_manager_host = False
    takes_over = True

    def check(self, job):
        return [] if job.existing else super().check(job)

    def submit(self, job):
        if not job.existing:
            super().submit(job)
