package repository_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// settleIsFenced reports whether a settle is refused because its lease has ended. It retries while the pool still has
// connections from before a restart.
func settleIsFenced(t *testing.T, db *repository.DB, lease repository.Lease, s []*messages.Settlement) (fenced bool) {
	enginetest.Eventually(t, func() error {
		_, err := new(messages.Settler).Settle(t.Context(), db, lease, s)
		fenced = errors.Is(err, repository.ErrNotOwner)
		if fenced {
			return nil
		}
		return err
	})
	return fenced
}

// promote restarts a server as a standby, and promotes it.
func promote(t *testing.T, server *pgtest.Server) {
	address, err := url.Parse(server.URL)
	must(t, err)
	server.Stop(t)
	must(t, os.WriteFile(filepath.Join(address.Query().Get("host"), "data", "standby.signal"), nil, 0o600))
	server.Start(t)
	exec(t, connect(t, server.URL), `SELECT pg_promote()`)
}

func TestALeaseOutlastsARestartButNotAPromotion(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts and promotes its own server")
	}
	t.Parallel()
	server := pgtest.StartDedicated(t)
	db := open(t, server.URL)
	lease, _ := claim(t, db, "a")
	waiting := store(t, db, lease.Queue, 2)

	server.Stop(t)
	server.Start(t)
	if settleIsFenced(t, db, lease, waiting[:1]) {
		t.Fatal("the restart ended the lease")
	}
	promote(t, server)
	if !settleIsFenced(t, db, lease, waiting[1:]) {
		t.Fatal("the lease is still valid on the new timeline")
	}
}

func TestAPromotionEndsALeaseEvenIfTheRoleCannotReadTheWALPosition(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts and promotes its own server")
	}
	t.Parallel()
	server := pgtest.StartDedicated(t)
	exec(t, connect(t, server.URL), `
		CREATE ROLE tenant LOGIN; CREATE SCHEMA sluice AUTHORIZATION tenant;
		REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC`)
	db := open(t, strings.Replace(server.URL, "user=postgres", "user=tenant", 1))
	lease, _ := claim(t, db, "a")
	waiting := store(t, db, lease.Queue, 2)
	if settleIsFenced(t, db, lease, waiting[:1]) {
		t.Fatal("the lease ended without a promotion")
	}
	promote(t, server)
	if !settleIsFenced(t, db, lease, waiting[1:]) {
		t.Fatal("the lease is still valid on the new timeline")
	}
}
