package repository_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/monitor"
)

func TestEventsAreSearchedInBoundedSteps(t *testing.T) {
	t.Parallel()
	url, ctx, now := pgtest.URL(t), t.Context(), time.Now()
	db := open(t, url)
	exec(t, connect(t, url), `
		INSERT INTO sluice.event SELECT now() - interval '1h' - n * interval '1ms', n, 0, 'a', 'common', 'busy', '', 'noise', '{}'
		FROM generate_series(1, 7000) n`)
	old := []telemetry.Event{
		{LogPosition: record.LogPosition{At: now.Add(-3 * time.Hour), ID: 1}, Level: slog.LevelError, Node: "b", Kind: "rare",
			Channel: "quiet", Text: "odd \x00\xff",
			Attributes: map[string]string{"cause\x00": "100% Needle\xff"}},
		{LogPosition: record.LogPosition{At: now.Add(-3 * time.Hour), ID: 2}, Node: "a", Text: "of the system"},
	}
	must(t, monitor.AddEvents(ctx, db, old))
	must(t, monitor.AddEvents(ctx, db, old))

	for _, c := range []struct {
		filter       telemetry.EventFilter
		found, pages int
	}{
		{filter: telemetry.EventFilter{}, found: 7002, pages: 8},
		{filter: telemetry.EventFilter{Channel: "busy"}, found: 7000, pages: 7},
		{filter: telemetry.EventFilter{Channel: "quiet"}, found: 1, pages: 1},
		{filter: telemetry.EventFilter{Channel: "quiet", Kind: "common"}, found: 0, pages: 1},
		{filter: telemetry.EventFilter{System: true}, found: 1, pages: 1},
		{filter: telemetry.EventFilter{Kind: "rare"}, found: 1, pages: 1},
		{filter: telemetry.EventFilter{Node: "b"}, found: 1, pages: 2},
		{filter: telemetry.EventFilter{Level: slog.LevelWarn}, found: 1, pages: 2},
		{filter: telemetry.EventFilter{Text: "% nEEDLE"}, found: 1, pages: 2},
		{filter: telemetry.EventFilter{Text: "needle", SkipsAttributes: true}, found: 0, pages: 2},
		{filter: telemetry.EventFilter{Channel: "busy", Since: now.Add(-time.Minute)}, found: 0, pages: 1},
		{filter: telemetry.EventFilter{Node: "b", Since: now.Add(-2 * time.Hour)}, found: 0, pages: 2},
	} {
		found, pages := 0, 0
		for before := (record.LogPosition{At: now}); !before.At.IsZero(); pages++ {
			events, next, err := monitor.Events(ctx, db, c.filter, before, 1000)
			must(t, err)
			found += len(events)
			before = next
		}
		if found != c.found || pages != c.pages {
			t.Errorf("%+v gave %d events in %d pages, want %d in %d", c.filter, found, pages, c.found, c.pages)
		}
	}
}
