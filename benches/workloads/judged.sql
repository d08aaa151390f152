-- Five new statements, which the proxy judges, records and answers by itself.
-- modes: simple
\set n random(1, 1000000000000)
UNLISTEN a_:n \; UNLISTEN b_:n \; UNLISTEN c_:n \; UNLISTEN d_:n \; UNLISTEN e_:n;
