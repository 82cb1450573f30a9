-- The source lines that have code, of the programs that have samples or that `--prog` names.
--
-- @column program: The program.
-- @column prog_id: Its id.
-- @column function: The function of the program: its entry or a subprogram.
-- @column file: The source file.
-- @column line: The line.
-- @column source: Its text, with its indentation.
-- @hidden
select program, l.prog_id, function, file, line, min(source) as source
from program_names n join source_lines l on l.prog_id = n.prog_id
group by 1, 2, 3, 4, 5
order by prog_id, function, file, line
