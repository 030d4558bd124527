package repository_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestEventsAreSearchedInBoundedSteps(t *testing.T) {
	t.Parallel()
	url, ctx, now := pgtest.URL(t), t.Context(), time.Now()
	db := open(t, url)
	exec(t, connect(t, url), `
		INSERT INTO sluice.event SELECT now() - interval '1h' - n * interval '1ms', n, 0, 'a', 'common', 'busy', '', 'noise', '{}' FROM generate_series(1, 7000) n`)
	old := []repository.Event{
		{Place: repository.Place{At: now.Add(-3 * time.Hour), ID: 1}, Level: slog.LevelError, Node: "b", Kind: "rare", Channel: "calm", Text: "odd \x00\xff",
			Attributes: map[string]string{"cause\x00": "100% Needle\xff"}},
		{Place: repository.Place{At: now.Add(-3 * time.Hour), ID: 2}, Node: "a", Text: "of the system"},
	}
	must(t, db.AddEvents(ctx, old))
	must(t, db.AddEvents(ctx, old))

	for _, c := range []struct {
		filter       repository.EventFilter
		found, pages int
	}{
		{repository.EventFilter{}, 7002, 8},
		{repository.EventFilter{Channel: "busy"}, 7000, 7},
		{repository.EventFilter{Channel: "calm"}, 1, 1},
		{repository.EventFilter{Channel: "calm", Kind: "common"}, 0, 1},
		{repository.EventFilter{System: true}, 1, 1},
		{repository.EventFilter{Kind: "rare"}, 1, 1},
		{repository.EventFilter{Node: "b"}, 1, 2},
		{repository.EventFilter{Level: slog.LevelWarn}, 1, 2},
		{repository.EventFilter{Text: "% nEEDLE"}, 1, 2},
		{repository.EventFilter{Text: "needle", SkipsAttributes: true}, 0, 2},
		{repository.EventFilter{Channel: "busy", Since: now.Add(-time.Minute)}, 0, 1},
		{repository.EventFilter{Node: "b", Since: now.Add(-2 * time.Hour)}, 0, 2},
	} {
		found, pages := 0, 0
		for before := (repository.Place{At: now}); !before.At.IsZero(); pages++ {
			events, next, err := db.Events(ctx, c.filter, before, 1000)
			must(t, err)
			found, before = found+len(events), next
		}
		if found != c.found || pages != c.pages {
			t.Errorf("%+v gave %d events in %d pages, want %d in %d", c.filter, found, pages, c.found, c.pages)
		}
	}
}
