-- Follows readable.sql.
select json_build_array(case when holder <> 0 then pg_get_userbyid(holder) end, relation::int8, array_agg("column"))::text
from readable group by holder, relation order by holder, relation
