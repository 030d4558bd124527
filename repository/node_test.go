package repository_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

func TestASilentNodeIsNotListedAndItsQueuesHaveNoOwner(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	queue := []cluster.NamedQueue{{ID: lease.Queue, Channel: "c", Name: "q"}}
	wantUnowned := func(loaded []record.QueueID, want []cluster.NamedQueue) {
		t.Helper()
		unowned, err := cluster.UnownedQueues(t.Context(), db, loaded)
		must(t, err)
		if !slices.Equal(unowned, want) {
			t.Fatalf("the queues without an owner are %v, want %v", unowned, want)
		}
	}
	nodes, err := cluster.Nodes(t.Context(), db)
	must(t, err)
	if len(nodes) != 1 || !nodes[0].Self || !slices.Equal(nodes[0].Owns, queue) {
		t.Fatalf("the nodes are %+v", nodes)
	}
	wantUnowned(nil, nil)
	conn := connect(t, url)
	exec(t, conn, `UPDATE sluice.queue SET owner = NULL`)
	wantUnowned(nil, queue)

	exec(t, conn, `UPDATE sluice.node SET seen_at = now() - interval '11s'; UPDATE sluice.queue SET owner = n.id FROM sluice.node n`)
	nodes, err = cluster.Nodes(t.Context(), db)
	must(t, err)
	if len(nodes) != 0 {
		t.Fatalf("the nodes are %+v", nodes)
	}
	wantUnowned([]record.QueueID{lease.Queue}, queue)
	wantUnowned(nil, nil)
}

// A heartbeat locks its own node's row. A request to reload locks the rows of all other nodes.
func TestANodeThatFreezesWhileItLocksNodeRowsLosesItsQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a transaction to grow old")
	}
	t.Parallel()
	for name, statement := range map[string]func(context.Context, *repository.DB, *cluster.Session) error{
		"in a heartbeat": func(ctx context.Context, _ *repository.DB, s *cluster.Session) error {
			_, err := s.Heartbeat(ctx, nil)
			return err
		},
		"in a request to reload": func(ctx context.Context, db *repository.DB, _ *cluster.Session) error {
			_, err := cluster.RequestReload(ctx, db, nil)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.URL(t)
			proxy := enginetest.NewProxy(t, url)
			frozen := open(t, proxy.URL)
			old, oldSession := claim(t, frozen, "frozen")
			_, session := claim(t, open(t, url), "next")
			must(t, statement(t.Context(), frozen, oldSession)) // prepares it, so that the next is one request
			conn := connect(t, url)
			exec(t, conn, `UPDATE sluice.node SET seen_at = now() - interval '11s' WHERE name = 'frozen'`)

			cut, ended := proxy.PartitionWithin("stmtcache"), make(chan error)
			go func() { ended <- statement(t.Context(), frozen, oldSession) }()
			defer func() {
				proxy.Heal()
				if <-ended == nil {
					t.Error("the frozen node's statement was committed")
				}
			}()
			<-cut
			enginetest.Eventually(t, func() error {
				return conn.QueryRow(t.Context(), `
					SELECT FROM pg_stat_activity WHERE datname = current_database() AND xact_start < now() - interval '3s'`).Scan()
			})
			enginetest.Eventually(t, func() error {
				if take(t, session, old.Queue).Epoch == 0 {
					return errors.New("the frozen node keeps its queue")
				}
				return nil
			})
		})
	}
}
