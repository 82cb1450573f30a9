-- Programs ran, but even the costliest has fewer than 50 samples, so the other rules cannot judge it.
with costliest as (
    select r.prog_id, r.program, r.samples
    from program_runs r join program_lifetimes p on p.prog_id = r.prog_id
    where chosen(r.prog_id) and not p.recorder and (r.samples > 0 or r.samples = 0 and r.runs > 0)
    order by r.samples desc, r.runs desc nulls last, r.prog_id
    limit 1
)
select prog_id, program, samples, 'There are too few samples to tell where programs spend their time.' as finding,
    'The most that one has is ' || samples || ', for ' || program || '; a finding needs 50.' as evidence,
    'Record for longer or with a higher -F, or time a program exactly with brr-record --time-prog.' as next_step
from costliest
where samples < 50
