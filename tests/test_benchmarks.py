import pytest

from benchmarks.jobs import JOBS, NO_STEP
from benchmarks.running import passes_untouched


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_only_the_job_without_a_step_may_leave_its_input_as_it_is(job):
    assert passes_untouched(job) == (job is NO_STEP)
