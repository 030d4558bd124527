package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// awaitEvents returns the events of a kind, the newest first, when there are exactly n.
func (r *rig) awaitEvents(kind string, n int) (events []telemetry.Event) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		p, err := r.Events(r.t.Context(), inspect.EventListing{EventFilter: telemetry.EventFilter{Kind: kind}, Limit: 1000})
		events = p.Events
		if err == nil && len(events) != n {
			err = fmt.Errorf("there are %d events of the kind %s, want %d", len(events), kind, n)
		}
		return err
	})
	return events
}

func (r *rig) awaitReady(want error) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if err := r.Database().Ready(r.t.Context()); !errors.Is(err, want) {
			return fmt.Errorf("the readiness is %w, want %w", err, want)
		}
		return nil
	})
}

func TestOperationalChangesAreStoredAsEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	ctx := t.Context()
	r.must(errors.Join(r.q.Pause(ctx, "ann", "stocktaking"), r.q.Resume(ctx), r.StopChannel(ctx, "c", "ann", ""), r.StartChannel(ctx, "c"),
		r.PauseSource(ctx, "c", "ann", ""), r.ResumeSource(ctx, "c")))
	equal(t, "the stop of no channel", errors.Is(r.StopChannel(ctx, "none", "ann", ""), errs.ErrNotFound), true)
	r.answer("one", devices.Cancel(errors.New("away")))
	enginetest.Enqueue(t, r.q, "", "a")
	equal(t, "the reason", r.awaitEvents("device.unhealthy", 1)[0].Attributes["reason"], "away")
	r.answer("one", devices.Fail(errors.New("no")))
	r.await(counts{Errored: 1})
	r.act(operate.BulkAction{Action: record.Shelve, By: "ann", Filter: &record.Filter{State: record.Errored}})
	equal(t, "the job's count", r.awaitEvents("job.finished", 1)[0].Attributes["done"], "1")
	for range 25 {
		r.Options().Log.Info("again", "event", "test.repeated")
		r.Options().Log.Info("of no interest")
	}

	r.restart()
	r.awaitEvents("node.started", 2)
	for _, kind := range strings.Fields("queue.resumed channel.stopped channel.started source.paused source.resumed device.healthy") {
		equal(t, "the channel of "+kind, r.awaitEvents(kind, 1)[0].Channel, "c")
	}
	paused := r.awaitEvents("queue.paused", 1)[0]
	equal(t, "the pause", fmt.Sprint(paused.Node, " ", paused.Device, " ", paused.Attributes), "sluice q map[by:ann note:stocktaking]")
	equal(t, "the stop's channel", r.awaitEvents("node.stopped", 1)[0].Channel, "")
	equal(t, "the count at the stop", r.awaitEvents("test.repeated", 11)[0].Attributes["repeats"], "15")
	p, err := r.Events(ctx, inspect.EventListing{EventFilter: telemetry.EventFilter{Text: "no interest"}})
	r.must(err)
	equal(t, "the plain lines that are kept", len(p.Events), 0)

	execAsAdmin(t, r.Setup.URL, `UPDATE sluice.event SET at = at - interval '31 days' WHERE kind = 'node.stopped'`)
	_, err = r.Maintenance.Maintain(ctx)
	r.must(err)
	r.awaitEvents("node.stopped", 0)
	r.awaitEvents("node.started", 2)
}

// The URL lists two servers. The first turns read-only and keeps its connections, and later the second is promoted.
func TestANodeRecoversFromAFailoverAndKeepsItsEvents(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts its own database server")
	}
	t.Parallel()
	first, second := pgtest.StartDedicated(t), pgtest.StartDedicated(t)
	setReadOnly := func(s *pgtest.Server, value string) {
		execAsAdmin(t, s.URL, "ALTER SYSTEM SET default_transaction_read_only = "+value, "SELECT pg_reload_conf()")
	}
	quiet := engine.Options{Log: slog.New(slog.DiscardHandler)}
	newRigWith(t, enginetest.Setup{URL: second.URL, Channels: []string{channel("")}, Options: quiet}).Stop()
	setReadOnly(second, "on")
	r := newRigWith(t, enginetest.Setup{URL: bothServers(t, first.URL, second.URL), Channels: []string{channel("")}, Options: quiet})
	r.awaitEvents("node.started", 1)
	r.awaitReady(nil)

	setReadOnly(first, "on")
	r.awaitReady(health.ErrRefusesWrites)
	const flood = 1500
	for n := range flood {
		r.Options().Log.Warn("noise", "event", "test.flood", "channel", "c", "device", n, "filler", strings.Repeat("x", 5000))
	}
	setReadOnly(second, "off")
	r.awaitReady(nil)
	r.awaitEvents("database.back", 1)
	r.awaitEvents("database.down", 1)
	dropped, err := strconv.Atoi(r.awaitEvents("events.dropped", 1)[0].Attributes["dropped"])
	r.must(err)
	equal(t, "whether some were kept and some dropped", dropped > 0 && dropped < flood, true)
	r.awaitEvents("test.flood", flood-dropped)
	r.send("", "a")
	r.await(counts{Processed: 1})
}

// bothServers returns a URL that lists the hosts of two.
func bothServers(t *testing.T, addresses ...string) string {
	t.Helper()
	var hosts, ports []string
	var config *pgx.ConnConfig
	for _, address := range slices.Backward(addresses) {
		var err error
		config, err = pgx.ParseConfig(address)
		if err != nil {
			t.Fatal(err)
		}
		hosts = slices.Insert(hosts, 0, config.Host)
		ports = slices.Insert(ports, 0, fmt.Sprint(config.Port))
	}
	return "postgres:///" + config.Database + "?" + url.Values{
		"host": {strings.Join(hosts, ",")}, "port": {strings.Join(ports, ",")},
		"user": {config.User}, "password": {config.Password}, "sslmode": {"disable"},
	}.Encode()
}

func TestAFullDiskIsOneOutageThoughSmallWritesWork(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	r := newRig(t, channel(""))
	execAsAdmin(t, r.Setup.URL, `
		CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON sluice.event FOR EACH ROW WHEN (NEW.kind = 'test.large') EXECUTE FUNCTION no_room()`)
	r.Options().Log.Info("large", "event", "test.large")
	r.awaitReady(health.ErrRefusesWrites)
	execAsAdmin(t, r.Setup.URL, `DROP TRIGGER no_room ON sluice.event`)
	r.awaitEvents("database.down", 1)
	r.send("", "a")
	r.await(counts{Processed: 1})
	equal(t, "the readiness after a write that fits", r.Database().Ready(t.Context()), health.ErrRefusesWrites)
	r.awaitEvents("database.back", 0)
	r.awaitEvents("test.large", 1)
}
