-- +goose Up

-- True from a sign-in at which the OIDC provider gave the user no role, until one at which it gives one.
ALTER TABLE sluice.account ADD COLUMN suspended boolean NOT NULL DEFAULT false;
