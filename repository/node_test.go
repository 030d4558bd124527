package repository_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestASilentNodeIsNotListedAndItsQueuesHaveNoOwner(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	queue := []repository.NamedQueue{{ID: lease.Queue, Channel: "c", Name: "q"}}
	wantUnowned := func(loaded []repository.QueueID, want []repository.NamedQueue) {
		t.Helper()
		unowned, err := db.Unowned(t.Context(), loaded)
		if must(t, err); !slices.Equal(unowned, want) {
			t.Fatalf("the queues without an owner are %v, want %v", unowned, want)
		}
	}
	nodes, err := db.Nodes(t.Context())
	if must(t, err); len(nodes) != 1 || !nodes[0].Self || !slices.Equal(nodes[0].Owns, queue) {
		t.Fatalf("the nodes are %+v", nodes)
	}
	wantUnowned(nil, nil)
	conn := connect(t, url)
	exec(t, conn, `UPDATE sluice.queue SET owner = NULL`)
	wantUnowned(nil, queue)

	exec(t, conn, `UPDATE sluice.node SET seen_at = now() - interval '11s'; UPDATE sluice.queue SET owner = n.id FROM sluice.node n`)
	nodes, err = db.Nodes(t.Context())
	if must(t, err); len(nodes) != 0 {
		t.Fatalf("the nodes are %+v", nodes)
	}
	wantUnowned([]repository.QueueID{lease.Queue}, queue)
	wantUnowned(nil, nil)
}

// A beat locks its node's row, and a request to reload those of all the others.
func TestANodeThatFreezesWithRowsOfNodesLockedLosesItsQueue(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]func(context.Context, *repository.DB, *repository.Session) error{
		"in a beat": func(ctx context.Context, _ *repository.DB, s *repository.Session) error {
			_, err := s.Beat(ctx, nil)
			return err
		},
		"in a request to reload": func(ctx context.Context, db *repository.DB, _ *repository.Session) error {
			_, err := db.RequestReload(ctx, nil)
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
				if proxy.Heal(); <-ended == nil {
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
