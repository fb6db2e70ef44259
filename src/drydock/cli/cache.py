"""`drydock cache`."""

from typing import Annotated

from typer import Context, Option, Typer

_DEFAULT_DAYS = 30

app = Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def show(context: Context) -> None:
    """Show or prune the cache of compiled jobs and fetched Triton releases.

    The folder is DRYDOCK_CACHE_DIR, else $XDG_CACHE_HOME/drydock, else ~/.cache/drydock. build and explore use its
    jobs; import, resume and the views of passes do not.
    """
    if context.invoked_subcommand:
        return
    from drydock.jobs.cache.prune import disk_usage
    from drydock.jobs.toolchain.fetch import cache_folder
    from drydock.views.tables import size_text

    found = disk_usage()
    print(f"{cache_folder()}: {size_text(sum(usage.size for usage in found))}")
    for usage in found:
        print(f"{size_text(usage.size):>12}  {usage.name}")


@app.command()
def prune(
    older_than: Annotated[
        float | None,
        Option(
            metavar="DAYS",
            min=0,
            help="Remove the compiled jobs that no build has used for this long. 0 removes them all.",
        ),
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Keep only the most recently used jobs, up to a size such as 500M or 2G."),
    ] = None,
    triton: Annotated[
        list[str] | None,
        Option(
            metavar="RELEASE|all", help="Remove this fetched Triton release, or all of them. Repeat it for several."
        ),
    ] = None,
) -> None:
    """Remove what the options name, or else the jobs that no build has used for 30 days.

    Pruning jobs is safe during a build. Removing a release fails any build that is using it.
    """
    from drydock.jobs.cache.prune import parse_size, prune_jobs, remove_releases
    from drydock.views.tables import size_text

    most_bytes = None if max_size is None else parse_size(max_size)
    removed = remove_releases(triton or ())
    if older_than is not None or most_bytes is not None:
        removed.append(prune_jobs(older_than, most_bytes))
    elif not triton:
        removed.append(prune_jobs(_DEFAULT_DAYS, None))
    for usage in removed:
        print(f"Removed {usage.name}, {size_text(usage.size)}.")
