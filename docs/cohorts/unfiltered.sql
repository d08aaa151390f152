select date_trunc('week', u.signed_up)::date as cohort,
       (a.day - u.signed_up) / 7 as week,
       count(distinct u.id) as active
from users u
join activity a on a.user_id = u.id
group by 1, 2
order by 1, 2
