package access

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

const (
	accountColumns      = `id, name, role::text, password, coalesce(subject, ''), disabled, suspended, created_at, signed_in_at`
	hasAdministratorSQL = `SELECT EXISTS (SELECT FROM sluice.account WHERE role = 'administrator' AND NOT disabled AND NOT suspended)`
)

// Users returns all users, by name.
func Users(ctx context.Context, db *repository.DB) ([]account.User, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account ORDER BY name`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[account.User])
}

// User returns the user with the name.
func User(ctx context.Context, db *repository.DB, name string) (account.User, error) {
	return oneRow[account.User](db.Console.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account WHERE name = $1`,
		record.ValidText(name)))
}

// HasAdministrator reports whether some user is an administrator, and is neither disabled nor suspended.
func HasAdministrator(ctx context.Context, db *repository.DB) (has bool, err error) {
	err = db.Console.QueryRow(ctx, hasAdministratorSQL).Scan(&has)
	return has, err
}

// withAccountsLocked runs change in a transaction, during which nothing else can change a user or sign one in.
func withAccountsLocked(ctx context.Context, db *repository.DB, change func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, repository.ConsoleTimeout)
	defer cancel()
	return pgx.BeginFunc(ctx, db.Console.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `LOCK TABLE sluice.account IN EXCLUSIVE MODE`); err != nil {
			return err
		}
		return change(ctx, tx)
	})
}

// AddUser stores a user. With first, it fails with [repository.ErrHasAdministrator] if there is already an
// administrator.
func AddUser(ctx context.Context, db *repository.DB, user account.User, first bool) (added account.User, err error) {
	err = withAccountsLocked(ctx, db, func(ctx context.Context, tx pgx.Tx) error {
		var has bool
		if err := tx.QueryRow(ctx, hasAdministratorSQL).Scan(&has); err != nil {
			return err
		}
		if has && first {
			return repository.ErrHasAdministrator
		}
		added, err = oneRow[account.User](tx.Query(ctx, `
			INSERT INTO sluice.account (name, role, password) VALUES ($1, $2, $3)
			RETURNING `+accountColumns, user.Name, string(user.Role), user.Hash))
		return err
	})
	return added, err
}

// ChangeUser calls edit with a user, and stores the resulting role, hash and disabled flag. Any change ends the user's
// sessions.
func ChangeUser(ctx context.Context, db *repository.DB, name string, edit func(*account.User)) (changed account.User, err error) {
	err = keepingAnAdministrator(ctx, db, name, func(ctx context.Context, tx pgx.Tx, old account.User) error {
		changed = old
		edit(&changed)
		if changed == old {
			return nil
		}
		_, err := tx.Exec(ctx, `
			WITH ended AS (DELETE FROM sluice.sign_in WHERE account_id = $1)
			UPDATE sluice.account SET role = $2, password = $3, disabled = $4 WHERE id = $1`,
			old.ID, string(changed.Role), changed.Hash, changed.Disabled)
		return err
	})
	return changed, err
}

// RemoveUser deletes a user with their sessions and tokens.
func RemoveUser(ctx context.Context, db *repository.DB, name string) error {
	return keepingAnAdministrator(ctx, db, name, func(ctx context.Context, tx pgx.Tx, old account.User) error {
		_, err := tx.Exec(ctx, `DELETE FROM sluice.account WHERE id = $1`, old.ID)
		return err
	})
}

// keepingAnAdministrator runs change on a user, and rolls it back if it removed the last administrator.
func keepingAnAdministrator(
	ctx context.Context, db *repository.DB, name string, change func(context.Context, pgx.Tx, account.User) error,
) error {
	return withAccountsLocked(ctx, db, func(ctx context.Context, tx pgx.Tx) error {
		old, err := oneRow[account.User](tx.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account WHERE name = $1`,
			record.ValidText(name)))
		if err != nil {
			return err
		}
		if err := change(ctx, tx, old); err != nil {
			return err
		}
		if old.Role != account.Administrator || old.Disabled || old.Suspended {
			return nil
		}
		var has bool
		if err := tx.QueryRow(ctx, hasAdministratorSQL).Scan(&has); err != nil {
			return err
		}
		if has {
			return nil
		}
		return repository.ErrLastAdministrator
	})
}

// UpsertSubject adds the user of an identity provider's subject, or sets the role of the existing user and ends their
// suspension. A change of role ends the user's sessions.
func UpsertSubject(ctx context.Context, db *repository.DB, subject, name string, role account.Role) (account.User, error) {
	return oneRow[account.User](db.Console.Query(ctx, `
		WITH ended AS (DELETE FROM sluice.sign_in WHERE account_id = (SELECT id FROM sluice.account WHERE subject = $1 AND role <> $3))
		INSERT INTO sluice.account (subject, name, role) VALUES ($1, $2, $3)
		ON CONFLICT (subject) DO UPDATE SET role = $3, suspended = false RETURNING `+accountColumns,
		record.IndexText(subject), name, string(role)))
}

// SuspendSubject suspends the user of an identity provider's subject, and ends their sessions.
func SuspendSubject(ctx context.Context, db *repository.DB, subject string) (user account.User, err error) {
	err = withAccountsLocked(ctx, db, func(ctx context.Context, tx pgx.Tx) error {
		user, err = oneRow[account.User](tx.Query(ctx, `
			WITH ended AS (DELETE FROM sluice.sign_in WHERE account_id = (SELECT id FROM sluice.account WHERE subject = $1))
			UPDATE sluice.account SET suspended = true WHERE subject = $1 RETURNING `+accountColumns, record.IndexText(subject)))
		return err
	})
	return user, err
}
