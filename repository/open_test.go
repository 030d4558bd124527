package repository_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: the nodes poll for the migration lock once a second")
	}
	t.Parallel()
	url := pgtest.URL(t)
	ids := make([]record.QueueID, 4)
	var nodes sync.WaitGroup
	for i := range ids {
		nodes.Go(func() {
			db, err := repository.Open(t.Context(), url)
			if err == nil {
				defer db.Close()
				ids[i], err = cluster.RegisterQueue(t.Context(), db, "c", "q")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	for _, id := range ids {
		if id == 0 || id != ids[0] {
			t.Fatalf("the nodes know the queue as %v", ids)
		}
	}
}

func TestOwningTheSchemaIsEnough(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	exec(t, connect(t, url), `CREATE ROLE tenant LOGIN; CREATE SCHEMA sluice AUTHORIZATION tenant`)
	url = strings.Replace(url, "user=postgres", "user=tenant", 1)
	var user string
	must(t, connect(t, url).QueryRow(t.Context(), `SELECT current_user`).Scan(&user))
	if user != "tenant" {
		t.Fatalf("connected as %s", user)
	}
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	_, err := new(messages.Settler).Settle(t.Context(), db, lease, store(t, db, lease.Queue, 2))
	must(t, err)
	wantCounts(t, db, lease.Queue, record.Counts{Processed: 2})
}
