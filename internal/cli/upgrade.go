package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/web/apitype"
)

// printProgress is the [repository.Report] of the commands that have no log.
func (p *process) printProgress(line string) { fmt.Fprintln(p.stderr, line) }

// openDatabase opens the node's database, and logs the progress of an upgrade. From the first such line until the
// database is open, it answers on the listener, so that no liveness probe ends a long upgrade.
func (s server) openDatabase(ctx context.Context, p *process, listener borrowedListener) (*repository.DB, error) {
	var stopAnswering func()
	db, err := repository.OpenNode(ctx, s.databaseURL, int32(s.databaseConnections), func(line string) {
		if stopAnswering == nil {
			stopAnswering = serveCapped(ctx, listener, http.HandlerFunc(s.answerDuringUpgrade), s.maxConnections(), p.log)
		}
		// The log folds lines with an event only if their texts are equal.
		p.log.Info(line, "event", "database.upgrade")
	})
	if stopAnswering != nil {
		stopAnswering()
		listener.giveBack()
	}
	return db, err
}

func (s server) answerDuringUpgrade(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Connection", "close")
	if r.URL.Path == "/healthz" || r.URL.Path == string(s.basePath)+"/healthz" {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"status":"ok"}`)
		return
	}
	const status = http.StatusServiceUnavailable
	problem := apitype.Problem{
		Title: http.StatusText(status), Status: status, Detail: "the database is being upgraded; the server's log shows the progress",
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", "5")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem) // it fails only if the client has gone
}

// A borrowedListener lets an HTTP server use a listener for a time. Closing it leaves the port open.
type borrowedListener struct {
	net.Listener
	socket *net.TCPListener
}

// Close interrupts Accept.
func (l borrowedListener) Close() error { return l.socket.SetDeadline(time.Now()) }

// giveBack makes Accept work again.
func (l borrowedListener) giveBack() {
	_ = l.socket.SetDeadline(time.Time{}) // it fails only on a closed socket, which the next Accept reports
}
