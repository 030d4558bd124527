package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Holder is who a session or a token stands for. For a session of the built-in admin, [DB.SignIn] gives the zero Holder.
type Holder struct {
	Name string
	Role Role
	// Token is the token's name, and empty for a session.
	Token string
}

// AddSignIn stores a session of a user, or of the built-in admin for the zero
// Account, and keeps the newest of theirs. It gives ErrNotFound if the user
// has been disabled or removed, or has had a change of password, since a was read.
func (db *DB) AddSignIn(ctx context.Context, a Account, digest []byte, life time.Duration, keep int) error {
	return db.withAccounts(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if a.ID != 0 {
			_, err := oneRow[struct{ ID int64 }](tx.Query(ctx, `
				UPDATE sluice.account SET signed_in_at = now() WHERE id = $1 AND password = $2 AND NOT disabled RETURNING id`, a.ID, a.Hash))
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, `
			WITH oldest AS (DELETE FROM sluice.sign_in WHERE digest = ANY (ARRAY(
				SELECT digest FROM sluice.sign_in WHERE account_id = $1::bigint OR account_id IS NULL AND $1 = 0 ORDER BY expires_at DESC OFFSET $4 - 1)))
			INSERT INTO sluice.sign_in VALUES ($2, nullif($1, 0), now() + $3::interval)`, a.ID, digest, life, keep)
		return err
	})
}

// SignIn returns the holder of the live session that has one of the digests.
func (db *DB) SignIn(ctx context.Context, digests [][]byte) (Holder, error) {
	return oneRow[Holder](db.desk.Query(ctx, `
		SELECT coalesce(a.name, ''), coalesce(a.role::text, ''), '' FROM sluice.sign_in s LEFT JOIN sluice.account a ON a.id = s.account_id
		WHERE s.digest = ANY ($1) AND s.expires_at > now() AND a.disabled IS NOT TRUE`, digests))
}

// EndSignIn deletes the session that has one of the digests.
func (db *DB) EndSignIn(ctx context.Context, digests [][]byte) error {
	return db.desk.exec(ctx, `DELETE FROM sluice.sign_in WHERE digest = ANY ($1)`, digests)
}

// A Token is what is known of an API token. Its text is not stored.
type Token struct {
	ID                int64
	Name              string
	Role              Role
	CreatedAt         time.Time
	ExpiresAt, UsedAt *time.Time
}

const tokenColumns = `id, name, role::text, created_at, expires_at, used_at`

// AddToken stores a token. It gives ErrNotFound if the user is gone.
func (db *DB) AddToken(ctx context.Context, account int64, t Token, digest []byte) (Token, error) {
	return oneRow[Token](db.desk.Query(ctx, `
		INSERT INTO sluice.token (account_id, name, role, expires_at, digest) SELECT id, $2, $3, $4, $5 FROM sluice.account WHERE id = $1
		RETURNING `+tokenColumns, account, t.Name, string(t.Role), t.ExpiresAt, digest))
}

// Tokens returns a user's tokens, by name.
func (db *DB) Tokens(ctx context.Context, account int64) ([]Token, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+tokenColumns+` FROM sluice.token WHERE account_id = $1 ORDER BY name`, account)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Token])
}

// RemoveToken deletes a user's token.
func (db *DB) RemoveToken(ctx context.Context, account int64, name string) (Token, error) {
	return oneRow[Token](db.desk.Query(ctx, `DELETE FROM sluice.token WHERE account_id = $1 AND name = $2 RETURNING `+tokenColumns, account, text(name)))
}

// UseToken returns the holder of a live token, with the lesser of its role and
// its owner's. It notes the use once a minute, so most requests write nothing.
func (db *DB) UseToken(ctx context.Context, digest []byte) (Holder, error) {
	return oneRow[Holder](db.desk.Query(ctx, `
		WITH live AS (
			SELECT t.id, a.name AS owner, least(t.role, a.role) AS role, t.name FROM sluice.token t JOIN sluice.account a ON a.id = t.account_id
			WHERE t.digest = $1 AND NOT a.disabled AND (t.expires_at > now()) IS NOT FALSE),
		used AS (UPDATE sluice.token SET used_at = now() WHERE id = (SELECT id FROM live) AND (used_at > now() - interval '1 minute') IS NOT TRUE)
		SELECT owner, role::text, name FROM live`, digest))
}
