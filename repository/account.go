package repository

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Role is how much a user may do.
type Role string

// The roles. Each includes those before it.
const (
	Viewer        Role = "viewer"
	Operator      Role = "operator"
	Administrator Role = "administrator"
)

// Roles lists the roles, the least first.
func Roles() []Role { return []Role{Viewer, Operator, Administrator} }

// The reasons for which a change to users or tokens is refused.
var (
	ErrNameTaken         = errors.New("the name is taken")
	ErrLastAdministrator = errors.New("the last administrator")
	ErrHasAdministrator  = errors.New("there is an administrator")
)

// An Account is a user.
type Account struct {
	ID   int64
	Name string
	Role Role
	// Hash is empty for a user without a password.
	Hash string
	// Subject is empty unless the user comes from an OIDC provider.
	Subject    string
	Disabled   bool
	CreatedAt  time.Time
	SignedInAt *time.Time
}

// Way says how the user signs in: password, oidc or none.
func (a Account) Way() string {
	switch {
	case a.Subject != "":
		return "oidc"
	case a.Hash != "":
		return "password"
	}
	return "none"
}

const (
	accountColumns   = `id, name, role::text, password, coalesce(subject, ''), disabled, created_at, signed_in_at`
	anyAdministrator = `SELECT EXISTS (SELECT FROM sluice.account WHERE role = 'administrator' AND NOT disabled)`
)

// Accounts returns all users, by name.
func (db *DB) Accounts(ctx context.Context) ([]Account, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account ORDER BY name`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Account])
}

// Account returns the user with the name.
func (db *DB) Account(ctx context.Context, name string) (Account, error) {
	return oneRow[Account](db.desk.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account WHERE name = $1`, text(name)))
}

// HasAdministrator reports whether some user is an administrator, and not disabled.
func (db *DB) HasAdministrator(ctx context.Context) (has bool, err error) {
	err = db.desk.QueryRow(ctx, anyAdministrator).Scan(&has)
	return has, err
}

// withAccounts runs change while nothing else changes a user or signs one in.
func (db *DB) withAccounts(ctx context.Context, change func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	defer cancel()
	return pgx.BeginFunc(ctx, db.desk.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `LOCK TABLE sluice.account IN EXCLUSIVE MODE`); err != nil {
			return err
		}
		return change(ctx, tx)
	})
}

// AddAccount stores a user. One that must be first is refused if there is an administrator.
func (db *DB) AddAccount(ctx context.Context, a Account, first bool) (added Account, err error) {
	err = db.withAccounts(ctx, func(ctx context.Context, tx pgx.Tx) error {
		var has bool
		if err := tx.QueryRow(ctx, anyAdministrator).Scan(&has); err != nil {
			return err
		} else if has && first {
			return ErrHasAdministrator
		}
		added, err = oneRow[Account](tx.Query(ctx, `
			INSERT INTO sluice.account (name, role, password) VALUES ($1, $2, $3) RETURNING `+accountColumns, a.Name, string(a.Role), a.Hash))
		return err
	})
	return added, err
}

// ChangeAccount stores the role, hash and disabled flag as edit leaves them. Any change ends the user's sessions.
func (db *DB) ChangeAccount(ctx context.Context, name string, edit func(*Account)) (changed Account, err error) {
	err = db.keepingAnAdministrator(ctx, name, func(ctx context.Context, tx pgx.Tx, old Account) error {
		changed = old
		if edit(&changed); changed == old {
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

// RemoveAccount deletes a user with their sessions and tokens.
func (db *DB) RemoveAccount(ctx context.Context, name string) error {
	return db.keepingAnAdministrator(ctx, name, func(ctx context.Context, tx pgx.Tx, old Account) error {
		_, err := tx.Exec(ctx, `DELETE FROM sluice.account WHERE id = $1`, old.ID)
		return err
	})
}

// keepingAnAdministrator runs change on a user, and undoes it if it took away the last administrator.
func (db *DB) keepingAnAdministrator(ctx context.Context, name string, change func(context.Context, pgx.Tx, Account) error) error {
	return db.withAccounts(ctx, func(ctx context.Context, tx pgx.Tx) error {
		old, err := oneRow[Account](tx.Query(ctx, `SELECT `+accountColumns+` FROM sluice.account WHERE name = $1`, text(name)))
		if err != nil {
			return err
		}
		if err := change(ctx, tx, old); err != nil || old.Role != Administrator || old.Disabled {
			return err
		}
		var has bool
		if err := tx.QueryRow(ctx, anyAdministrator).Scan(&has); err != nil || has {
			return err
		}
		return ErrLastAdministrator
	})
}

// AdmitSubject adds a provider's user, or gives a known one the role, which ends their sessions if it is new.
func (db *DB) AdmitSubject(ctx context.Context, subject, name string, role Role) (Account, error) {
	return oneRow[Account](db.desk.Query(ctx, `
		WITH ended AS (DELETE FROM sluice.sign_in WHERE account_id = (SELECT id FROM sluice.account WHERE subject = $1 AND role <> $3))
		INSERT INTO sluice.account (subject, name, role) VALUES ($1, $2, $3)
		ON CONFLICT (subject) DO UPDATE SET role = $3 RETURNING `+accountColumns, Label(subject), name, string(role)))
}

// ShutOutSubject ends the sessions and tokens of a provider's user, if there is one.
func (db *DB) ShutOutSubject(ctx context.Context, subject string) error {
	return db.desk.exec(ctx, `
		WITH a AS (SELECT id FROM sluice.account WHERE subject = $1), ended AS (DELETE FROM sluice.sign_in WHERE account_id = (TABLE a))
		DELETE FROM sluice.token WHERE account_id = (TABLE a)`, Label(subject))
}
