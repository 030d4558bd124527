-- +goose Up

-- The erasure of one person. Any node takes its next step. A finished row is its receipt.
CREATE TABLE sluice.erasure (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    field       text NOT NULL,
    -- The value as sluice.fold gives it, and as it was typed and stored. others are the names and the other
    -- people's values that contain it. All three are null once the erasure has finished.
    value       text,
    spellings   text[],
    others      text[],
    -- Whether it takes messages that still wait.
    waiting     boolean NOT NULL,
    asked_by    text NOT NULL,
    audit_entry jsonb NOT NULL,
    -- A digest of the form's random token and the request, so that a form sent twice counts once.
    token       bytea UNIQUE,
    created_at  timestamptz NOT NULL DEFAULT now(),
    due_at      timestamptz NOT NULL DEFAULT now(),
    -- Where the next step begins, and what has been done so far.
    position    jsonb NOT NULL DEFAULT '{}',
    result      jsonb NOT NULL DEFAULT '{}',
    obstacle    text NOT NULL DEFAULT '',
    -- The nodes that have still to store their buffered events.
    unflushed   bigint[] NOT NULL DEFAULT '{}',
    finished_at timestamptz
);
CREATE UNIQUE INDEX erasure_running ON sluice.erasure (field, value, waiting) WHERE finished_at IS NULL;
CREATE INDEX erasure_due ON sluice.erasure (due_at) WHERE finished_at IS NULL;

-- The messages that a running erasure has found.
CREATE TABLE sluice.erasure_item (
    erasure_id     bigint NOT NULL,
    message_id     bigint NOT NULL,
    -- Its successors that were received up to this time have been looked at.
    searched_until timestamptz NOT NULL DEFAULT '-infinity',
    queue_id       integer NOT NULL,
    -- True if the message is to be removed, and false if only its content is.
    whole          boolean NOT NULL,
    -- True if it is a relative that is, or may be, someone else's. It is only counted.
    spared         boolean NOT NULL,
    -- True if its key is the erasure's value.
    keyed          boolean NOT NULL,
    -- The person's folded value in this message and its relatives. Across a fix it differs from the erasure's.
    value          text NOT NULL,
    -- Its parent and all of its successors have been looked at.
    searched       boolean NOT NULL DEFAULT false,
    -- A step has erased it, or has left it because it waits or is gone.
    handled        boolean NOT NULL DEFAULT false,
    -- The state in which it was erased, or null.
    erased_as      text,
    PRIMARY KEY (erasure_id, message_id)
);
CREATE INDEX erasure_item_unsearched ON sluice.erasure_item (erasure_id, queue_id, message_id) WHERE NOT searched;
CREATE INDEX erasure_item_unhandled ON sluice.erasure_item (erasure_id, queue_id, message_id) WHERE NOT handled;
