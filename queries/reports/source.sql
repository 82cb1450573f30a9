-- The source lines that have code, of the programs that have samples or that `--prog` names.
--
-- @column program: The program.
-- @column prog_id: Its id.
-- @column function: The function of the program: its entry or a subprogram.
-- @column file: The source file.
-- @column line: The line.
-- @column source: Its text, with its indentation.
-- @hidden
select n.program, f.prog_id, f.name as function, l.file, l.line, min(l.source) as source
from program_names n
join functions f on f.prog_id = n.prog_id
join line_info l on l.function_id = f.function_id
left join (select distinct prog_id from costs where category = 'program') s on s.prog_id = f.prog_id
where l.line > 0 and chosen(f.prog_id) and (s.prog_id is not null or not chosen(null))
group by 1, 2, 3, 4, 5
order by prog_id, function, file, line
