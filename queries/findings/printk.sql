-- A program spends 10% of its time or more in bpf_printk().
select prog_id, program, file, line, cpu_pct, samples, share || ' in bpf_printk().' as finding, evidence,
    'Compile the call out, or put it behind a constant global that the verifier can prune. Send events'
        || ' through a ring buffer.' as next_step
from program_parts
where part = 'printk' and least_pct >= 10
