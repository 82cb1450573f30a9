-- The programs that were loaded at some moment of the time analyzed.
--
-- @column prog_id: The program.
-- @column program: Its name.
-- @column type: Its type.
-- @column tag: The kernel's hash of its instructions.
-- @column selected: False when the recorder's `--prog` left it out.
-- @column recorder: Whether it is one of the recorder's own probes.
-- @column load_ns: When it was loaded.
-- @column unload_ns: When it was unloaded. Null if it outlasted the time analyzed.
-- @column owner: The process that loaded it, or else one that holds it, or else its pin.
-- @column attach: The hooks from which it is reached.
-- @cache
with ends as (
    select prog_id, min(time_ns) as unload_ns from unloads group by prog_id
), owned as (
    select prog_id, first_value(coalesce(process, path)
        order by relation <> 'loader', relation <> 'holder', pid, path) as owner
    from owners
    where coalesce(process, path) is not null
    group by prog_id
), attached as (
    select prog_id, string_agg(hook, ', ' order by hook) as attach from program_hooks group by prog_id
)
select p.prog_id, n.program, p.prog_type as type, p.tag, p.selected, p.recorder, p.load_ns,
    case when e.unload_ns < r.to_ns then e.unload_ns end as unload_ns, o.owner, a.attach
from recording r cross join programs p
join program_names n on n.prog_id = p.prog_id
left join ends e on e.prog_id = p.prog_id
left join owned o on o.prog_id = p.prog_id
left join attached a on a.prog_id = p.prog_id
where (p.load_ns < r.to_ns or not r.windowed) and coalesce(e.unload_ns >= r.from_ns, true)
