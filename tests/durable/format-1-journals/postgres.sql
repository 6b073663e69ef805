CREATE TABLE public.fagent_entries (
    run bigint NOT NULL,
    seq integer NOT NULL,
    "position" integer NOT NULL,
    at bigint NOT NULL,
    status text NOT NULL,
    decision text,
    began text
);
CREATE TABLE public.fagent_format (
    version integer NOT NULL
);
CREATE TABLE public.fagent_memories (
    id bigint NOT NULL,
    namespace text NOT NULL,
    digest text NOT NULL,
    text text NOT NULL,
    terms text NOT NULL,
    words tsvector GENERATED ALWAYS AS (to_tsvector('english'::regconfig, terms)) STORED
);
ALTER TABLE public.fagent_memories ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fagent_memories_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.fagent_runs (
    id text NOT NULL,
    run bigint NOT NULL,
    created bigint NOT NULL,
    origin text NOT NULL
);
INSERT INTO public.fagent_entries VALUES (2405521997689051010, 0, 1, 1799082661757673, 'idle', '{"type":"Configure","model":"clerk.<locals>.model","tools":[{"name":"pay","description":"","parameters":"{\"additionalProperties\": false, \"properties\": {}, \"type\": \"object\"}"}],"max_steps":20,"max_retries":5,"name":"clerk"}', NULL);
INSERT INTO public.fagent_entries VALUES (2405521997689051010, 1, 2, 1799082661757673, 'thinking', '{"type":"Ask","content":"Pay."}', NULL);
INSERT INTO public.fagent_entries VALUES (2405521997689051010, 2, 3, 1799082661764972, 'acting', '{"type":"Act","calls":[{"name":"pay","arguments":"{}","id":"p"}],"seconds":4e-05}', '["p"]');
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 0, 1, 1799082661769798, 'idle', '{"type":"Configure","model":"manager.<locals>.model","tools":[{"name":"clerk","description":"Hand a task to another agent, and get its answer.","parameters":"{\"type\": \"object\", \"properties\": {\"task\": {\"type\": \"string\", \"description\": \"The whole task: it sees nothing else.\"}}, \"required\": [\"task\"], \"additionalProperties\": false}"}],"max_steps":20,"max_retries":5,"name":"agent"}', NULL);
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 1, 2, 1799082661769798, 'thinking', '{"type":"Ask","content":"Pay."}', NULL);
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 2, 3, 1799082661774856, 'acting', '{"type":"Act","calls":[{"name":"clerk","arguments":"{\"task\": \"Pay.\"}","id":"c"}],"seconds":3.2e-05}', NULL);
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 3, 4, 1799082661774856, 'acting', '{"type":"Child","call_id":"c","decision":{"type":"Configure","model":"clerk.<locals>.model","tools":[{"name":"pay","description":"","parameters":"{\"additionalProperties\": false, \"properties\": {}, \"type\": \"object\"}"}],"max_steps":20,"max_retries":5,"name":"clerk"}}', NULL);
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 4, 5, 1799082661774856, 'acting', '{"type":"Child","call_id":"c","decision":{"type":"Ask","content":"Pay."}}', NULL);
INSERT INTO public.fagent_entries VALUES (2060897883807111913, 5, 6, 1799082661782692, 'acting', '{"type":"Child","call_id":"c","decision":{"type":"Act","calls":[{"name":"pay","arguments":"{}","id":"p"}],"seconds":2.2e-05}}', '["c/p"]');
INSERT INTO public.fagent_entries VALUES (203001610913890162, 0, 1, 1799082661784594, 'idle', '{"type":"Configure","model":"clerk.<locals>.model","tools":[{"name":"pay","description":"","parameters":"{\"additionalProperties\": false, \"properties\": {}, \"type\": \"object\"}"}],"max_steps":20,"max_retries":5,"name":"clerk"}', NULL);
INSERT INTO public.fagent_entries VALUES (203001610913890162, 1, 2, 1799082661784594, 'thinking', '{"type":"Ask","content":"Pay."}', NULL);
INSERT INTO public.fagent_entries VALUES (203001610913890162, 2, 3, 1799082661789026, 'acting', '{"type":"Act","calls":[{"name":"pay","arguments":"{}","id":"p"}],"seconds":1.6e-05}', '["p"]');
INSERT INTO public.fagent_entries VALUES (203001610913890162, 3, 4, 1799082661796807, 'thinking', '{"type":"Ask","content":"Stop."}', NULL);
INSERT INTO public.fagent_entries VALUES (203001610913890162, 4, 5, 1799082661800854, 'done', '{"type":"Finish","text":"Stop.","seconds":1.6e-05}', NULL);
INSERT INTO public.fagent_entries VALUES (556572772400486379, 0, 1, 1799082661806381, 'idle', '{"type":"Configure","model":"clerk.<locals>.model","tools":[{"name":"pay","description":"","parameters":"{\"additionalProperties\": false, \"properties\": {}, \"type\": \"object\"}"}],"max_steps":20,"max_retries":5,"name":"clerk"}', NULL);
INSERT INTO public.fagent_entries VALUES (556572772400486379, 1, 2, 1799082661806381, 'thinking', '{"type":"Ask","content":"Pay."}', NULL);
INSERT INTO public.fagent_entries VALUES (556572772400486379, 2, 3, 1799082661808873, 'acting', '{"type":"Act","calls":[{"name":"pay","arguments":"{}","id":"p"}],"seconds":1.5e-05}', '["p"]');
INSERT INTO public.fagent_entries VALUES (556572772400486379, 3, 4, 1799082661812855, 'thinking', '{"type":"Observe","call_id":"p","content":"paid","seconds":2.8e-05}', NULL);
INSERT INTO public.fagent_entries VALUES (556572772400486379, 4, 5, 1799082661816865, 'done', '{"type":"Finish","text":"paid","seconds":1.7e-05}', NULL);
INSERT INTO public.fagent_entries VALUES (3915608140074586486, 0, 1, 1799082661820954, 'idle', '{"type":"Configure","model":"clerk.<locals>.model","tools":[{"name":"pay","description":"","parameters":"{\"additionalProperties\": false, \"properties\": {}, \"type\": \"object\"}"}],"max_steps":20,"max_retries":5,"name":"clerk"}', NULL);
INSERT INTO public.fagent_entries VALUES (3915608140074586486, 1, 2, 1799082661820954, 'thinking', '{"type":"Ask","content":"Pay."}', NULL);
INSERT INTO public.fagent_entries VALUES (3915608140074586486, 2, 3, 1799082661825020, 'acting', '{"type":"Act","calls":[{"name":"pay","arguments":"{}","id":"p"}],"seconds":1.5e-05}', NULL);
INSERT INTO public.fagent_entries VALUES (3915608140074586486, 3, 4, 1799082661825020, 'waiting', '{"type":"Hold","call_id":"p","reason":"needs approval"}', NULL);
INSERT INTO public.fagent_format VALUES (1);
INSERT INTO public.fagent_memories OVERRIDING SYSTEM VALUE VALUES (1, '"u"', 'af5b1463ce740dc537c312215f50b3b174e515d8d5bf2fd9c4cce0b425e7bdc8', '"The customer''s orders ship to Z\u00fcrich"', 'the customer s orders ship to zurich', DEFAULT);
INSERT INTO public.fagent_runs VALUES ('crashed', 2405521997689051010, 1799082661757673, '{}');
INSERT INTO public.fagent_runs VALUES ('nested', 2060897883807111913, 1799082661769798, '{}');
INSERT INTO public.fagent_runs VALUES ('asked', 203001610913890162, 1799082661784594, '{}');
INSERT INTO public.fagent_runs VALUES ('done', 556572772400486379, 1799082661806381, '{}');
INSERT INTO public.fagent_runs VALUES ('waiting', 3915608140074586486, 1799082661820954, '{}');
SELECT pg_catalog.setval('public.fagent_memories_id_seq', 1, true);
ALTER TABLE ONLY public.fagent_entries
    ADD CONSTRAINT fagent_entries_pkey PRIMARY KEY (run, seq);
ALTER TABLE ONLY public.fagent_memories
    ADD CONSTRAINT fagent_memories_pkey PRIMARY KEY (namespace, digest);
ALTER TABLE ONLY public.fagent_runs
    ADD CONSTRAINT fagent_runs_pkey PRIMARY KEY (id);
CREATE INDEX fagent_memories_words_idx ON public.fagent_memories USING gin (words);
