-- +goose Up

-- In these tables channel and device are IDs, so a rename keeps the rows.

-- A device's results on all nodes together. Each node adds its share about once a second.
CREATE TABLE sluice.device_count (
    channel     text NOT NULL,
    device      text NOT NULL,
    since       timestamptz NOT NULL DEFAULT now(),
    passed      bigint NOT NULL,
    filtered    bigint NOT NULL,
    cancelled   bigint NOT NULL,
    doubtful    bigint NOT NULL,
    failed      bigint NOT NULL,
    delayed     bigint NOT NULL,
    -- The last result that was no failure, and the last that showed that the partner can be reached.
    passed_at   timestamptz,
    answered_at timestamptz,
    PRIMARY KEY (channel, device)
) WITH (fillfactor = 50);

-- A device's latest unbroken series of failures of one kind. cause may quote a message.
CREATE TABLE sluice.device_streak (
    channel  text NOT NULL,
    device   text NOT NULL,
    kind     text NOT NULL,
    failures bigint NOT NULL,
    since    timestamptz NOT NULL,
    -- These describe the last failure.
    last_at  timestamptz NOT NULL,
    node     bigint NOT NULL,
    cause    text NOT NULL,
    doubtful boolean NOT NULL,
    message  bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (channel, device, kind)
);

-- The old table's rows were valid for 10 seconds.
DROP TABLE sluice.device_fault;

-- A device that says that it cannot work on one node, such as a source whose port is taken.
CREATE TABLE sluice.device_fault (
    channel   text NOT NULL,
    device    text NOT NULL,
    node      bigint NOT NULL,
    node_name text NOT NULL,
    since     timestamptz NOT NULL,
    cause     text NOT NULL,
    seen_at   timestamptz NOT NULL DEFAULT now(),
    -- The node no longer runs the device. The row stays for a while, so that the next node can take over its since.
    released  boolean NOT NULL DEFAULT false,
    PRIMARY KEY (channel, device, node)
);

-- Each node's last report about its devices, so that one sent twice counts once.
CREATE TABLE sluice.device_reporter (
    node   bigint PRIMARY KEY,
    serial bigint NOT NULL,
    at     timestamptz NOT NULL DEFAULT now()
);
