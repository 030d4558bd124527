-- +goose Up

-- The tables have no foreign keys: each would cost a lock and a look-up for
-- every message, and each statement that writes them keeps them consistent.

CREATE TYPE sluice.state AS ENUM ('processed', 'filtered', 'errored', 'shelved');

-- A running server. It lives while it holds the advisory lock of its id and
-- keeps seen_at fresh.
CREATE TABLE sluice.node (
    id      bigint PRIMARY KEY,
    name    text NOT NULL,
    seen_at timestamptz NOT NULL
);

CREATE TABLE sluice.queue (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    channel      text NOT NULL,
    name         text NOT NULL,
    owner        bigint,
    -- Rises with each change of owner, and fences every settle.
    epoch        bigint NOT NULL DEFAULT 0,
    -- Rises with each change that the owner must hear of.
    revision     bigint NOT NULL DEFAULT 0,
    -- Keys to read again from their start. The empty key stands for all.
    reread       text[] NOT NULL DEFAULT '{}',
    -- No throttled message has started later than this.
    paced_at     timestamptz,
    paused_at    timestamptz,
    paused_by    text NOT NULL DEFAULT '',
    pause_reason text NOT NULL DEFAULT '',
    UNIQUE (channel, name)
);

CREATE SEQUENCE sluice.message_id;

-- A message as it was received. Each has one row in pending or in outcome.
CREATE TABLE sluice.message (
    id          bigint NOT NULL,
    received_at timestamptz NOT NULL,
    -- The message that handed this one over, or 0, and the branches on the way here.
    parent_id   bigint NOT NULL,
    trace_id    uuid NOT NULL,
    queue_id    integer NOT NULL,
    size        integer NOT NULL,
    hops        integer NOT NULL,
    -- Whether the devices ahead of the queue are part of its way.
    ahead       boolean NOT NULL,
    key         text COLLATE "C" NOT NULL,
    source      text NOT NULL,
    source_id   text COLLATE "C" NOT NULL,
    fields      text NOT NULL,
    meta        text NOT NULL,
    -- Null once erased.
    body        bytea,
    PRIMARY KEY (queue_id, id)
);
-- received_at tells the parts of one split apart, when their store is sent again.
CREATE INDEX message_trace ON sluice.message (trace_id, received_at);
-- An edited copy has its original as its parent.
CREATE INDEX message_copy ON sluice.message (parent_id, id) WHERE source = '#copy';

-- A message that waits. device, body and meta are its resume point; body and
-- meta are null while they are as received.
CREATE TABLE sluice.pending (
    id        bigint NOT NULL,
    -- When it was received or last requeued.
    since     timestamptz NOT NULL,
    queue_id  integer NOT NULL,
    -- Rises with each settle, so that one sent twice counts once.
    turn      integer NOT NULL DEFAULT 0,
    size      integer NOT NULL,
    meta_size integer NOT NULL,
    attempts  integer NOT NULL DEFAULT 0,
    failures  integer NOT NULL DEFAULT 0,
    cancels   integer NOT NULL DEFAULT 0,
    resends   integer NOT NULL DEFAULT 0,
    delayed   boolean NOT NULL DEFAULT false,
    woken     boolean NOT NULL DEFAULT false,
    key       text COLLATE "C" NOT NULL,
    device    text NOT NULL DEFAULT '',
    reason    text NOT NULL DEFAULT '',
    history   text NOT NULL DEFAULT '',
    due_at    timestamptz,
    tried_at  timestamptz,
    meta      text,
    body      bytea,
    -- With delayed in the key, no read of the queued passes over the delayed,
    -- and no second index has to be written for that.
    PRIMARY KEY (queue_id, delayed, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX pending_key ON sluice.pending (queue_id, key, id) WHERE key <> '';
CREATE INDEX pending_due ON sluice.pending (queue_id, due_at, id) WHERE delayed;

-- A message that is settled. For an error, device, body and meta are the
-- resume point; otherwise body and meta are the message as it left.
CREATE TABLE sluice.outcome (
    id         bigint NOT NULL,
    settled_at timestamptz NOT NULL DEFAULT now(),
    queue_id   integer NOT NULL,
    state      sluice.state NOT NULL,
    turn       integer NOT NULL,
    attempts   integer NOT NULL,
    resends    integer NOT NULL,
    -- The size of the body as it left, where body holds less than that.
    full_size  integer NOT NULL,
    device     text NOT NULL,
    reason     text NOT NULL,
    history    text NOT NULL,
    held_key   text COLLATE "C",
    meta       text,
    body       bytea,
    PRIMARY KEY (state, queue_id, id)
);
CREATE INDEX outcome_hold ON sluice.outcome (queue_id, held_key) WHERE held_key IS NOT NULL;

-- Source ids, kept apart from the messages so that they outlast a purge. The
-- queue's intake lock keeps them unique, so the index can be a narrow one.
-- Business keys are here too, as orphans of the source '#dedup'. A further
-- orphan prolongs the id of a message that has a receipt and has come again.
CREATE TABLE sluice.arrival (
    message_id bigint NOT NULL,
    expires_at timestamptz NOT NULL,
    queue_id   integer NOT NULL,
    -- Set once the message is purged; until then the row also serves search.
    orphan     boolean NOT NULL DEFAULT false,
    source     text NOT NULL,
    source_id  text COLLATE "C" NOT NULL
);
CREATE INDEX arrival_source_id ON sluice.arrival (hashtextextended(source_id, 0));
CREATE INDEX arrival_orphan ON sluice.arrival (expires_at) WHERE orphan;

-- The newest handle of a message that a later device acknowledges to its origin.
CREATE TABLE sluice.receipt (
    expires_at timestamptz NOT NULL,
    done       boolean NOT NULL DEFAULT false,
    origin     text COLLATE "C" NOT NULL,
    source_id  text COLLATE "C" NOT NULL,
    handle     bytea NOT NULL,
    PRIMARY KEY (origin, source_id)
);
CREATE INDEX receipt_stale ON sluice.receipt (expires_at);

CREATE TABLE sluice.field (
    message_id bigint NOT NULL,
    queue_id   integer NOT NULL,
    name       text COLLATE "C" NOT NULL,
    value      text COLLATE "C" NOT NULL,
    PRIMARY KEY (value, queue_id, name, message_id)
);

-- A queue's counts are its total plus its tallies from the horizon on. Each
-- commit appends a tally, so no row is updated by every commit.
CREATE TABLE sluice.total (
    queue_id  integer PRIMARY KEY,
    horizon   xid8 NOT NULL DEFAULT '0',
    queued    bigint NOT NULL DEFAULT 0,
    delayed   bigint NOT NULL DEFAULT 0,
    processed bigint NOT NULL DEFAULT 0,
    filtered  bigint NOT NULL DEFAULT 0,
    errored   bigint NOT NULL DEFAULT 0,
    shelved   bigint NOT NULL DEFAULT 0,
    returned  bigint NOT NULL DEFAULT 0,
    bytes     bigint NOT NULL DEFAULT 0
);

CREATE TABLE sluice.tally (
    xid       xid8 NOT NULL DEFAULT pg_current_xact_id(),
    bytes     bigint NOT NULL DEFAULT 0,
    queue_id  integer NOT NULL,
    queued    integer NOT NULL DEFAULT 0,
    delayed   integer NOT NULL DEFAULT 0,
    processed integer NOT NULL DEFAULT 0,
    filtered  integer NOT NULL DEFAULT 0,
    errored   integer NOT NULL DEFAULT 0,
    shelved   integer NOT NULL DEFAULT 0,
    returned  integer NOT NULL DEFAULT 0
);
CREATE INDEX tally_tail ON sluice.tally (queue_id, xid);

CREATE TABLE sluice.paused_key (
    queue_id  integer NOT NULL,
    key       text COLLATE "C" NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now(),
    paused_by text NOT NULL,
    reason    text NOT NULL,
    PRIMARY KEY (queue_id, key)
);

-- A channel that is stopped, or its source that is paused.
CREATE TABLE sluice.halt (
    channel   text NOT NULL,
    part      text NOT NULL CHECK (part IN ('channel', 'source')),
    halted_at timestamptz NOT NULL DEFAULT now(),
    halted_by text NOT NULL,
    reason    text NOT NULL,
    PRIMARY KEY (channel, part)
);

-- A request to retry a message now, or to skip it, until the queue's owner grants it.
CREATE TABLE sluice.wish (
    message_id bigint NOT NULL,
    queue_id   integer NOT NULL,
    attempts   integer NOT NULL,
    skip       boolean NOT NULL,
    erases     boolean NOT NULL,
    entry      text NOT NULL,
    PRIMARY KEY (queue_id, message_id)
);

-- An operator's action on many messages, done in steps by any node.
CREATE TABLE sluice.job (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue_id    integer NOT NULL,
    token       text,
    -- Text, since jsonb cannot hold every string that a filter can.
    request     text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    cursor      bigint NOT NULL DEFAULT 0,
    done        bigint NOT NULL DEFAULT 0,
    skipped     bigint NOT NULL DEFAULT 0,
    last_id     bigint NOT NULL DEFAULT 0,
    -- The earliest time of the next step, and what kept the last from being taken.
    due_at      timestamptz NOT NULL DEFAULT now(),
    obstacle    text NOT NULL DEFAULT '',
    finished_at timestamptz,
    cancelled_by text,
    UNIQUE (queue_id, token)
);
CREATE INDEX job_open ON sluice.job (id) WHERE finished_at IS NULL;
CREATE INDEX job_due ON sluice.job (due_at) WHERE finished_at IS NULL;
CREATE INDEX job_finished ON sluice.job (finished_at) WHERE finished_at IS NOT NULL;

-- Aborts the calling statement, which lets a write check itself in one round trip.
-- +goose StatementBegin
CREATE FUNCTION sluice.refuse(code text, reason text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = code, MESSAGE = reason;
END $$;
-- +goose StatementEnd

-- The default compression is slower than the disk. Use lz4 where the server
-- has it, and none elsewhere.
-- +goose StatementBegin
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['message', 'pending', 'outcome'] LOOP
        BEGIN
            EXECUTE format('ALTER TABLE sluice.%I ALTER body SET COMPRESSION lz4', name);
        EXCEPTION WHEN feature_not_supported THEN
            EXECUTE format('ALTER TABLE sluice.%I ALTER body SET STORAGE EXTERNAL', name);
        END;
    END LOOP;
END $$;
-- +goose StatementEnd
