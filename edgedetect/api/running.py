"""What surrounds the work of each function: its errors, its threads and its progress bar."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from edgedetect_shared.errors import UserError, describe_os_error
from edgedetect_shared.system.progress import progress_bar


@contextmanager
def public_function() -> Iterator[None]:
    """A script that is being imported for its method must not start its work a second time."""
    from edgedetect_shared.system import own_code

    own_code.refuse_while_loading()
    try:
        yield
    except OSError as error:
        raise UserError(describe_os_error(error)) from error


def suitable_threads(architecture: str) -> AbstractContextManager[object]:
    """The usual model's matrices are so small that more threads only spin."""
    from threadpoolctl import threadpool_limits

    return nullcontext() if architecture else threadpool_limits(1, "blas")


@contextmanager
def progress(name: str, total: int) -> Iterator[Callable[..., None]]:
    """A bar on a terminal's standard error, and the function that advances it."""
    with progress_bar(name, total) as update:
        yield lambda *_: update(advance=1)
