package access

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// AddSession stores a session of a user, or of the built-in admin for the zero User. It keeps only that user's newest
// sessions, up to keep. It fails with [repository.ErrNotFound] if, since the user was read, they were disabled,
// suspended or removed, or their password changed.
func AddSession(ctx context.Context, db *repository.DB, user account.User, digest []byte, lifetime time.Duration, keep int) error {
	return withAccountsLocked(ctx, db, func(ctx context.Context, tx pgx.Tx) error {
		if user.ID != 0 {
			_, err := oneRow[struct{ ID int64 }](tx.Query(ctx, `
				UPDATE sluice.account SET signed_in_at = now() WHERE id = $1 AND password = $2 AND NOT disabled AND NOT suspended
				RETURNING id`,
				user.ID, user.Hash))
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, `
			WITH oldest AS (DELETE FROM sluice.sign_in WHERE digest = ANY (ARRAY(
				SELECT digest FROM sluice.sign_in WHERE account_id = $1::bigint OR account_id IS NULL AND $1 = 0
				ORDER BY expires_at DESC OFFSET $4 - 1)))
			INSERT INTO sluice.sign_in VALUES ($2, nullif($1, 0), now() + $3::interval)`, user.ID, digest, lifetime, keep)
		return err
	})
}

// FindSession returns the user of the unexpired session that has one of the digests.
func FindSession(ctx context.Context, db *repository.DB, digests [][]byte) (account.Identity, error) {
	return oneRow[account.Identity](db.Console.Query(ctx, `
		SELECT coalesce(a.name, ''), coalesce(a.role::text, ''), '', false
		FROM sluice.sign_in s LEFT JOIN sluice.account a ON a.id = s.account_id
		WHERE s.digest = ANY ($1) AND s.expires_at > now() AND a.disabled IS NOT TRUE`, digests))
}

// EndSession deletes the session that has one of the digests.
func EndSession(ctx context.Context, db *repository.DB, digests [][]byte) error {
	return db.Console.Exec(ctx, `DELETE FROM sluice.sign_in WHERE digest = ANY ($1)`, digests)
}

const tokenColumns = `id, name, role::text, created_at, expires_at, used_at`

// AddToken stores a token. It fails with [repository.ErrNotFound] if the user no longer exists.
func AddToken(ctx context.Context, db *repository.DB, userID int64, t account.Token, digest []byte) (account.Token, error) {
	return oneRow[account.Token](db.Console.Query(ctx, `
		INSERT INTO sluice.token (account_id, name, role, expires_at, digest) SELECT id, $2, $3, $4, $5 FROM sluice.account WHERE id = $1
		RETURNING `+tokenColumns, userID, t.Name, string(t.Role), t.ExpiresAt, digest))
}

// Tokens returns a user's tokens, by name.
func Tokens(ctx context.Context, db *repository.DB, userID int64) ([]account.Token, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+tokenColumns+` FROM sluice.token WHERE account_id = $1 ORDER BY name`, userID)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[account.Token])
}

// RemoveToken deletes a user's token.
func RemoveToken(ctx context.Context, db *repository.DB, userID int64, name string) (account.Token, error) {
	return oneRow[account.Token](db.Console.Query(ctx, `DELETE FROM sluice.token WHERE account_id = $1 AND name = $2
		RETURNING `+tokenColumns, userID, record.ValidText(name)))
}

// UseToken returns the identity of a valid token. Its role is the lower of the token's and its owner's. The time of
// use is stored at most once a minute, so most requests write nothing.
func UseToken(ctx context.Context, db *repository.DB, digest []byte) (account.Identity, error) {
	return oneRow[account.Identity](db.Console.Query(ctx, `
		WITH live AS (
			SELECT t.id, a.name AS owner, least(t.role, a.role) AS role, t.name, a.suspended
			FROM sluice.token t JOIN sluice.account a ON a.id = t.account_id
			WHERE t.digest = $1 AND NOT a.disabled AND (t.expires_at > now()) IS NOT FALSE),
		used AS (
			UPDATE sluice.token SET used_at = now()
			WHERE id = (SELECT id FROM live WHERE NOT suspended) AND (used_at > now() - interval '1 minute') IS NOT TRUE)
		SELECT owner, role::text, name, suspended FROM live`, digest))
}
