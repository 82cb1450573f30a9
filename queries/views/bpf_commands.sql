-- The names of the kernel's `enum bpf_cmd`.
--
-- @column bpf_command: The number.
-- @column command: The name, in lower case and without `BPF_`.
select bpf_command, command from (values
    (0, 'map_create'), (1, 'map_lookup_elem'), (2, 'map_update_elem'),
    (3, 'map_delete_elem'), (4, 'map_get_next_key'), (5, 'prog_load'),
    (6, 'obj_pin'), (7, 'obj_get'), (8, 'prog_attach'),
    (9, 'prog_detach'), (10, 'prog_test_run'), (11, 'prog_get_next_id'),
    (12, 'map_get_next_id'), (13, 'prog_get_fd_by_id'), (14, 'map_get_fd_by_id'),
    (15, 'obj_get_info_by_fd'), (16, 'prog_query'), (17, 'raw_tracepoint_open'),
    (18, 'btf_load'), (19, 'btf_get_fd_by_id'), (20, 'task_fd_query'),
    (21, 'map_lookup_and_delete_elem'), (22, 'map_freeze'), (23, 'btf_get_next_id'),
    (24, 'map_lookup_batch'), (25, 'map_lookup_and_delete_batch'), (26, 'map_update_batch'),
    (27, 'map_delete_batch'), (28, 'link_create'), (29, 'link_update'),
    (30, 'link_get_fd_by_id'), (31, 'link_get_next_id'), (32, 'enable_stats'),
    (33, 'iter_create'), (34, 'link_detach'), (35, 'prog_bind_map'),
    (36, 'token_create'), (37, 'prog_stream_read_by_fd')
) as commands (bpf_command, command)
