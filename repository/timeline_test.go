package repository_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestALeaseOutlastsARestartButNotAPromotion(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	db := open(t, server.URL)
	lease, _ := claim(t, db, "a")
	waiting := store(t, db, lease.Queue, 2)
	// settle tries again while the pool still has connections from before the stop.
	settle := func(s []*repository.Settlement) (fenced bool) {
		enginetest.Eventually(t, func() error {
			_, err := db.Settle(t.Context(), lease, s)
			if fenced = errors.Is(err, repository.ErrNotOwner); fenced {
				return nil
			}
			return err
		})
		return fenced
	}

	server.Stop(t)
	server.Start(t)
	if settle(waiting[:1]) {
		t.Fatal("the restart ended the lease")
	}

	address, err := url.Parse(server.URL)
	must(t, err)
	server.Stop(t)
	must(t, os.WriteFile(filepath.Join(address.Query().Get("host"), "data", "standby.signal"), nil, 0o600))
	server.Start(t)
	exec(t, connect(t, server.URL), `SELECT pg_promote()`)
	if !settle(waiting[1:]) {
		t.Fatal("the lease held on the new timeline")
	}
}
