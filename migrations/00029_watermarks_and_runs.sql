-- +goose Up

-- An older node would not see the messages that have no row in pending.
SELECT sluice.refuse('55006', 'stop the node ' || name || ' first: no older Sluice may run beside this version')
FROM sluice.node WHERE NOT pg_try_advisory_xact_lock(id);

-- A message is fresh while neither pending nor outcome has it. It is then queued as it was received.
-- No message of a queue up to this id is fresh. Each queue has one row. The id is part of the key, so
-- the row's newest version is at the end of the index, however many dead ones a backup keeps.
CREATE TABLE sluice.watermark (
    id       bigint NOT NULL DEFAULT 0,
    queue_id integer NOT NULL,
    PRIMARY KEY (queue_id, id)
);
INSERT INTO sluice.watermark (queue_id, id)
SELECT id, coalesce((SELECT id FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1), 0) FROM sluice.queue q;

-- A fresh message above this id can be changed only by the lane that runs it. Whoever else changes one raises the id first.
ALTER TABLE sluice.queue ADD contested_id bigint NOT NULL DEFAULT 0;

-- A row of outcome is a run: it stands for its own id, and for so many ids directly before it.
-- Its history then has one part for each message, separated by the character 30.
ALTER TABLE sluice.outcome ADD earlier integer NOT NULL DEFAULT 0;

-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE sluice.outcome ALTER history SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sluice.watermark_of(queue integer) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT id FROM sluice.watermark WHERE queue_id = queue ORDER BY id DESC LIMIT 1), 0);
END $$;
-- +goose StatementEnd

-- The ids between above and below that fresh messages of a queue can have. Each of its messages with such an id is fresh.
-- A run has at most 250 messages.
-- +goose StatementBegin
CREATE FUNCTION sluice.fresh_ids(queue integer, above bigint, below bigint) RETURNS int8multirange LANGUAGE plpgsql STABLE AS $$
DECLARE
    start bigint := greatest(above, sluice.watermark_of(queue));
BEGIN
    IF below <= start THEN
        RETURN '{}';
    END IF;
    RETURN int8multirange(int8range(start, below, '()')) - (
        SELECT coalesce(range_agg(ids), '{}') FROM (
            SELECT int8range(id, id + 1) FROM sluice.pending WHERE queue_id = queue AND NOT delayed AND id > start AND id < below
            UNION ALL
            SELECT int8range(id, id + 1) FROM sluice.pending
            WHERE queue_id = queue AND delayed = (SELECT true) AND id > start AND id < below
            UNION ALL
            SELECT int8range(id - earlier, id + 1) FROM sluice.outcome
            WHERE state = ANY ('{processed,filtered,errored,shelved}') AND queue_id = queue
              AND id > start AND id < least(below, 1::bigint << 62) + 250) r (ids));
END $$;
-- +goose StatementEnd

-- Takes queued messages for a settle, and returns the queue's revision. The arrays are ranges of ids, each with the version
-- of its messages. It checks the lease, raises the queue's contested_id to contest, and deletes the messages' rows in
-- pending. It fails unless each message is there or is fresh. As a function it sees the commits that its lock has waited for.
-- +goose StatementBegin
CREATE FUNCTION sluice.take_queued(
    queue integer, lease bigint, contest bigint, firsts bigint[], lasts bigint[], turns integer[], messages integer
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result  bigint;
    places  tid[];
    wanted  int8multirange;
    fresh   integer := 0;
    deleted integer;
BEGIN
    SELECT revision INTO result FROM sluice.queue q WHERE id = queue AND epoch = lease FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM sluice.refuse('SL001', 'the queue has another owner');
    END IF;
    IF contest <> 0 THEN
        UPDATE sluice.queue q SET contested_id = contest WHERE id = queue AND contested_id < contest;
    END IF;
    places := ARRAY(
        SELECT p.ctid FROM (SELECT unnest(firsts) AS first, unnest(lasts) AS last, unnest(turns) AS turn) u, LATERAL (
            SELECT ctid FROM sluice.pending
            WHERE queue_id = queue AND NOT delayed AND id BETWEEN u.first AND u.last AND turn = u.turn OFFSET 0) p);
    IF cardinality(places) < messages THEN
        SELECT range_agg(int8range(first, last + 1)) INTO wanted FROM unnest(firsts, lasts) AS u (first, last);
        SELECT count(*) INTO fresh FROM unnest(wanted * sluice.fresh_ids(queue, lower(wanted) - 1, upper(wanted))) AS f (ids), LATERAL (
            SELECT FROM sluice.message WHERE queue_id = queue AND id >= lower(f.ids) AND id < upper(f.ids) OFFSET 0) m;
    END IF;
    DELETE FROM sluice.pending WHERE ctid = ANY (places);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted + fresh <> messages THEN
        PERFORM sluice.refuse('SL002', 'a message was settled already');
    END IF;
    RETURN result;
END $$;
-- +goose StatementEnd

ALTER TABLE sluice.message
    -- Set if trace_range leads to the message, in place of an entry in message_trace.
    ADD in_trace_range boolean NOT NULL DEFAULT false,
    -- The system that the source id belongs to, if the source has several.
    ADD origin         text,
    -- Until then, a message with the same source id is a duplicate. Null if only arrival says so.
    ADD remember_until timestamptz,
    -- Null takes no space, and stands for 0.
    ALTER hops DROP NOT NULL,
    ALTER copies DROP NOT NULL,
    ALTER copies DROP DEFAULT;

-- Ids only rise, so the pages need no room for later ones.
ALTER INDEX sluice.message_pkey SET (fillfactor = 100);

-- A trace id that Sluice makes begins with the time, so messages that arrive together share its first 44 bits.
CREATE FUNCTION sluice.trace_time(trace_id uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ('x' || left(replace(trace_id::text, '-', ''), 11))::bit(44)::bigint;

-- Messages of one commit whose trace ids all begin with the same time.
CREATE TABLE sluice.trace_range (
    trace_time bigint NOT NULL,
    first_id   bigint NOT NULL,
    last_id    bigint NOT NULL,
    queue_id   integer NOT NULL,
    PRIMARY KEY (trace_time, first_id)
);

DROP INDEX sluice.message_trace;
CREATE INDEX message_trace ON sluice.message (trace_id, received_at) WHERE NOT in_trace_range;
CREATE INDEX message_source_id ON sluice.message (sluice.source_hash(source_id)) WHERE source_id <> '';
-- The expression keeps the planner from taking the primary key, which would read all keys.
CREATE INDEX message_key ON sluice.message ((queue_id + 0), key, id) WHERE key <> '';

-- Every row of arrival now lasts until it expires, with or without its message.
ALTER TABLE sluice.arrival DROP orphan;
CREATE INDEX arrival_expiry ON sluice.arrival (expires_at);

-- The source ids of stored messages, and the source ids and dedup keys that arrival remembers.
-- Adding 0 leaves the hash of the source id as the only way into either table.
CREATE VIEW sluice.known_id AS
SELECT id + 0 AS message_id, queue_id + 0 AS queue_id, source || coalesce('@' || origin, '') AS source, source_id,
       coalesce(remember_until, '-infinity') AS expires_at, true AS stored
FROM sluice.message WHERE source_id <> ''
UNION ALL
SELECT message_id, queue_id, source, source_id, expires_at + interval '0', false FROM sluice.arrival;
