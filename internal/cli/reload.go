package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
)

// watchEvery is how often --watch looks at the files. A change must last from
// one look to the next, so that a file is not read while it is being written.
const watchEvery = time.Second

// channelFiles are what serve loads at its start and at each reload.
type channelFiles struct {
	loader config.Loader
	path   string
}

func (f channelFiles) stamp() string { return f.loader.Stamp(f.path) }

func (f channelFiles) load() ([]*config.Channel, config.Findings) {
	channels, findings := f.loader.Load(f.path)
	// Another server holds a queue's token, which must not open the whole API.
	token := adminToken()
	for _, c := range channels {
		for _, d := range c.Devices {
			if token != "" && d.Queue != nil && d.Queue.ExternalAccess.Secret() == token {
				findings = append(findings, config.Finding{File: c.File, Line: 1, Column: 1,
					Message: fmt.Sprintf("the external_access token of %s/%s is the same as %s; give the queue one of its own", c.Name, d.Name, tokenVariable)})
			}
		}
	}
	return channels, findings
}

// follow reloads at each hangup and, if it is to watch, when the files differ from those with the stamp loaded.
func (f channelFiles) follow(ctx context.Context, e *engine.Engine, hangups <-chan os.Signal, watch bool, loaded string) {
	var looks <-chan time.Time
	if watch {
		looks = time.Tick(watchEvery)
	}
	// A reload that fails for another cause than a mistake in the files or a risk, such as an outage, is tried again.
	var retryAt time.Time
	for seen := loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			seen = f.stamp()
		case now := <-looks:
			last := seen
			if seen = f.stamp(); seen != last || seen == loaded && (retryAt.IsZero() || now.Before(retryAt)) {
				continue
			}
		}
		loaded, retryAt = seen, time.Time{}
		if r, err := e.Reload(ctx); err != nil && r.Findings == nil && !errors.Is(err, engine.ErrConflict) {
			retryAt = time.Now().Add(10 * watchEvery)
		}
	}
}
