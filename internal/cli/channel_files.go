package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
)

// watchEvery is how often --watch checks the files. They must be the same at two checks in a row, so that a file
// is not read while it is being written.
const watchEvery = time.Second

// channelFiles are what serve loads at its start and at each reload.
type channelFiles struct {
	loader config.Loader
	path   string
}

func (f channelFiles) digest() string { return f.loader.Digest(f.path) }

func (f channelFiles) load() ([]*config.Channel, config.Findings) {
	channels, findings := f.loader.Load(f.path)
	// A queue's token is given to another server, so it must not also give access to the whole API.
	token := adminToken()
	for _, c := range channels {
		for _, d := range c.Devices {
			if token != "" && d.Queue != nil && d.Queue.ExternalAccess.Secret() == token {
				findings = append(findings, config.Finding{
					File:   c.File,
					Line:   1,
					Column: 1,
					Message: fmt.Sprintf("the external_access token of %s/%s is the same as %s; give the queue one of its own", c.Name, d.Name,
						tokenVariable),
				})
			}
		}
	}
	return channels, findings
}

// reloadOnChange reloads at each SIGHUP. If watch is set, it also reloads when the files' digest differs from
// loaded.
func (f channelFiles) reloadOnChange(ctx context.Context, e *engine.Engine, hangups <-chan os.Signal, watch bool, loaded string) {
	var ticks <-chan time.Time
	if watch {
		ticks = time.Tick(watchEvery)
	}
	// A reload that fails for a temporary cause, such as an outage, is repeated at retryAt.
	var retryAt time.Time
	seen := loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			seen = f.digest()
		case now := <-ticks:
			last := seen
			seen = f.digest()
			stillChanging := seen != last
			retryDue := !retryAt.IsZero() && !now.Before(retryAt)
			if stillChanging || (seen == loaded && !retryDue) {
				continue
			}
		}
		loaded = seen
		retryAt = time.Time{}
		r, err := e.Reload(ctx)
		if err != nil && r.Findings == nil && !errors.Is(err, errs.ErrConflict) {
			retryAt = time.Now().Add(10 * watchEvery)
		}
	}
}
