package file

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/units"
)

// A reader is a file-read device. Only the goroutine of Run uses its fields, apart from Loop.
type reader struct {
	ReadConfig
	timing
	*poll.Loop
	env      devices.Env
	location location
	system   filesys.System
	// claims is the folder of this channel's claims, relative to the watched
	// folder.
	claims string
	// seen has the files of the last scan, by name.
	seen map[string]seenFile
	// unmoved has the state of claimed files that have a verdict but are not
	// moved to done or failed yet, by path. It keeps them from being emitted
	// again.
	unmoved map[string]*claimedFile
	// rechecks has the time of the next check of each claim's stored files, by
	// the claim's id. listedAt is when the claims' records were last listed.
	rechecks map[string]time.Time
	listedAt time.Time
	// interrupted is the download that an outage has stopped, or nil.
	interrupted *download
	// outages counts the rounds in a row that could not reach the folder.
	outages int
	// fileErr is this round's first error that affected only one file.
	fileErr error
}

func newReader(c ReadConfig, env devices.Env, shared *writerWatcher) *reader {
	c.Done = filepath.ToSlash(c.Done)
	c.Failed = filepath.ToSlash(c.Failed)
	r := &reader{
		ReadConfig: c,
		timing:     timingOf(c),
		env:        env,
		location:   parseLocation(c.Folder),
		claims:     claimsOf(env.ChannelID),
		unmoved:    map[string]*claimedFile{},
		rechecks:   map[string]time.Time{},
	}
	r.Loop = poll.NewLoop(env, poll.Every(r.pollInterval))
	if r.location.isRemote() {
		r.system = c.remote(r.location)
	} else {
		r.system = newLocalSystem(env.Log, shared)
	}
	return r
}

func claimsOf(channel string) string {
	name, _ := escapeName("", channel) // it never fails
	return path.Join(claimsFolder, name)
}

// Close implements [io.Closer].
func (r *reader) Close() error {
	r.dropDownload()
	return r.system.Close()
}

// IsSingleton implements [devices.Singleton].
func (r *reader) IsSingleton() bool { return r.Singleton }

// Run implements [devices.Source].
func (r *reader) Run(ctx context.Context, emit devices.Emit) error {
	defer r.dropDownload()
	r.seen = nil // nothing is known about the time since the last run
	graceCtx, cancel := poll.Finishing(ctx)
	defer cancel()
	r.Loop.Poll(ctx, time.Time{}, func(ctx context.Context, _ bool) (poll.Result, error) { return r.pollOnce(ctx, graceCtx, emit) })
	return nil
}

// pollOnce runs a round, and describes it for the console. Only an outage of a remote system delays the next poll.
func (r *reader) pollOnce(ctx, graceCtx context.Context, emit devices.Emit) (result poll.Result, outage error) {
	err := r.round(ctx, graceCtx, func(messages []*devices.Message) []devices.Verdict {
		verdicts := emit(graceCtx, messages...)
		for _, verdict := range verdicts {
			if verdict.Err == nil && !verdict.Duplicate {
				result.Found++
			}
		}
		return verdicts
	})
	if r.outages > 0 && r.location.isRemote() {
		return result, err
	}
	result.Problem = err
	result.Waiting = r.explainLongWaits()
	if result.Waiting == "" && err == nil && len(r.seen) > 0 {
		result.Waiting = fmt.Sprintf("files that may still be written: %d. Each is taken once it has no writer and has been unchanged for %s",
			len(r.seen), units.FormatDuration(r.settle))
	}
	return result, nil
}
