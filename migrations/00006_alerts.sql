-- +goose Up

-- How one of a queue's alert rules stands. The queue's owner writes it.
CREATE TABLE sluice.alert (
    queue_id   integer NOT NULL,
    name       text NOT NULL,
    -- Rises with each write, so that of two nodes that read the same row only one changes it.
    serial     bigint NOT NULL,
    condition  text NOT NULL,
    -- The last activity that a rule on silence has seen, or else when the rule was first loaded.
    active_at  timestamptz NOT NULL,
    -- Since when the condition has been at odds with the alert's being open or not.
    turning_at timestamptz,
    -- The rest is set while the alert is open. told names the destinations of its opening notice.
    opened_at  timestamptz,
    id         text NOT NULL,
    summary    text NOT NULL,
    told       text[],
    PRIMARY KEY (queue_id, name)
);

-- A notice that has still to be delivered. destination is a name, and never a URL.
CREATE TABLE sluice.notice (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    queue_id    integer NOT NULL,
    destination text NOT NULL,
    content     text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    -- When the next try may start. A try that is under way holds it in the future.
    due_at      timestamptz NOT NULL DEFAULT now(),
    attempts    integer NOT NULL DEFAULT 0,
    failure     text NOT NULL DEFAULT '',
    PRIMARY KEY (queue_id, destination, id)
);

-- A device that is unhealthy on one node, for the queue's owner to see.
CREATE TABLE sluice.device_fault (
    node      bigint NOT NULL,
    queue_id  integer NOT NULL,
    device    text NOT NULL,
    node_name text NOT NULL,
    seen_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (node, queue_id, device)
);
