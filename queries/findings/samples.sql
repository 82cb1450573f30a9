-- Programs ran, but nothing has 50 samples, so the other rules cannot judge them.
with costliest as (
    select program, case when count(*) = 1 then min(prog_id) end as prog_id, sum(samples) as samples, sum(runs) as runs
    from program_runs
    where chosen(prog_id) and (samples > 0 or samples = 0 and runs > 0)
    group by program, family_id
    order by 3 desc, 4 desc nulls last, family_id
    limit 1
)
select prog_id, program, samples, 'There are too few samples to tell where programs spend their time.' as finding,
    'The most that one has is ' || samples || ', for ' || program || ', and a finding needs 50.' as evidence,
    'Record for longer or with a higher -F, or time a program exactly with brr-record --time-prog.' as next_step
from costliest cross join (select count(*) as telling from spenders where is_telling)
where telling = 0
