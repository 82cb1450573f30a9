-- Every map that was seen but the recorder's own.
--
-- @column map_id: The map.
-- @column chosen: Whether a chosen program uses it. Without a choice of programs, all maps are chosen.
with users as (
    select u.map_id, bool_or(chosen(u.prog_id)) as chosen, bool_and(p.recorder) as recorder
    from (
        select prog_id, map_id from program_maps
        union all
        select m.prog_id, s.inner_map_id from program_maps m join map_slots s on s.map_id = m.map_id
    ) u join programs p on p.prog_id = u.prog_id
    group by u.map_id
)
select m.map_id, coalesce(u.chosen, chosen(cast(null as bigint))) as chosen
from maps m left join users u on u.map_id = m.map_id
-- The recorder's probes come with maps that only some kinds of probe use.
where not coalesce(u.recorder, starts_with(m.name, 'brr_') or starts_with(m.name, 'brr.'), false)
