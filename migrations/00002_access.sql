-- +goose Up

-- Each role includes those before it.
CREATE TYPE sluice.role AS ENUM ('viewer', 'operator', 'administrator');

-- A user has a password's hash, or a subject at an OIDC provider.
CREATE TABLE sluice.account (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text NOT NULL UNIQUE,
    role         sluice.role NOT NULL,
    password     text NOT NULL DEFAULT '',
    subject      text UNIQUE,
    disabled     boolean NOT NULL DEFAULT false,
    created_at   timestamptz NOT NULL DEFAULT now(),
    signed_in_at timestamptz
);

-- A signed-in browser. Without an account it is the built-in admin's.
CREATE TABLE sluice.sign_in (
    digest     bytea PRIMARY KEY,
    account_id bigint REFERENCES sluice.account ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON sluice.sign_in (account_id, expires_at);

CREATE TABLE sluice.token (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id bigint NOT NULL REFERENCES sluice.account ON DELETE CASCADE,
    name       text NOT NULL,
    digest     bytea NOT NULL UNIQUE,
    role       sluice.role NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    used_at    timestamptz,
    UNIQUE (account_id, name)
);

-- Who did what. It names users by text, so that an entry outlives its user.
CREATE TABLE sluice.audit (
    id      bigint GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL DEFAULT now(),
    actor   text NOT NULL,
    -- The name of the API token that was used, if any.
    token   text NOT NULL,
    address text NOT NULL,
    action  text NOT NULL,
    path    text NOT NULL,
    detail  text NOT NULL,
    outcome text NOT NULL,
    PRIMARY KEY (at, id)
);
CREATE INDEX ON sluice.audit (actor, at, id);
CREATE INDEX ON sluice.audit (action, at, id);
