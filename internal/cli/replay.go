package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/replay"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

type replayCommand struct {
	Channel          string  `required:"" placeholder:"FILE" help:"The edited channel file. Its name says whose messages are read."`
	Instance         string  `placeholder:"NAME" help:"Only this one of the file's instances. By default each is replayed in turn, with a report of its own."`
	Since            string  `group:"Filters" default:"24h" help:"Received at or after this time in UTC, or within this age."`
	Until            *string `group:"Filters" placeholder:"TIME" help:"Received before this time or age."`
	Queue            string  `group:"Filters" placeholder:"NAME" help:"Only this queue of the channel."`
	State            string  `group:"Filters" placeholder:"STATE" help:"One of processed, filtered, errored and shelved."`
	Limit            uint32  `group:"Filters" placeholder:"N" help:"Stop after this many messages. Queues are read in the file's order, oldest message first."`
	Samples          uint8   `default:"3" help:"How many messages to show of each group."`
	JSON             bool    `name:"json" help:"Print JSON with messages, same, different, not_compared, limited, headers_not_compared, differences, skipped and notes."`
	FailOnDifference bool    `help:"Exit with 1 if a message would change, or if none could be compared."`
	databaseFlags
	loadFlags
}

func (c *replayCommand) Run(p *process) error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	channels, err := c.load(p)
	if err != nil {
		return err
	}
	return c.withDatabase(p, func(ctx context.Context, url string) error {
		db, err := repository.OpenReader(ctx, url)
		if err != nil {
			return err
		}
		defer db.Close()
		var total replay.Report
		for _, channel := range channels {
			found, err := c.replay(ctx, p, db, channel, filter)
			if errors.Is(err, replay.ErrUnknownChannel) && len(channels) > 1 {
				fmt.Fprintf(p.stderr, "The instance %s is new, and has no messages to replay.\n", channel.Name)
				continue
			}
			if err != nil {
				return err
			}
			total.Same += found.Same
			total.Different += found.Different
		}
		return c.verdict(total)
	})
}

// replay replays one channel, and prints the report.
func (c *replayCommand) replay(
	ctx context.Context, p *process, db *repository.Reader, channel *config.Channel, filter record.Filter,
) (*replay.Report, error) {
	bar := newProgress(p.stderr)
	found, err := replay.Run(ctx, db, channel, replay.Options{
		Filter: filter, Queue: c.Queue, Limit: int64(c.Limit), Samples: int(c.Samples),
		Progress: func(messages, done, total int64) { bar.show(done, total, countMessages(messages)+" replayed") },
	})
	bar.end()
	if err != nil {
		return nil, err
	}
	if c.JSON {
		return found, printSafeJSON(p.stdout, found)
	}
	printReplay(p.stdout, found)
	return found, nil
}

func (c *replayCommand) filter() (f record.Filter, err error) {
	f.State = record.State(c.State)
	if f.State != "" && (f.State.Waits() || !slices.Contains(record.States(), f.State)) {
		return f, fmt.Errorf("--state is one of processed, filtered, errored and shelved, not %.64q", c.State)
	}
	f.Since, err = units.ParseTime("--since", c.Since)
	if err != nil || c.Until == nil {
		return f, err
	}
	if _, err := units.ParseTime("--until", *c.Until); err != nil {
		return f, err
	}
	f.Since, f.Until, err = units.ParseTimeRange(c.Since, *c.Until, time.Now())
	if err == nil && !f.Since.Before(f.Until) {
		err = fmt.Errorf("--until must be later than --since, which is %s", c.Since)
	}
	return f, err
}

// load checks only this file, so the channels that it branches to need not be present.
func (c *replayCommand) load(p *process) ([]*config.Channel, error) {
	file, err := os.Open(c.Channel)
	if err != nil {
		return nil, fmt.Errorf("read the channel: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(c.MaxChannelFile)+1))
	if err != nil {
		return nil, fmt.Errorf("read the channel: %w", err)
	}
	loader := c.loader(p)
	loader.WithoutSecrets = true
	channels, findings := loader.ParseAll(c.Channel, data, c.Instance)
	return channels, report(p.stderr, findings)
}

func (c *replayCommand) verdict(r replay.Report) error {
	switch {
	case !c.FailOnDifference:
	case r.Different > 0:
		return errReported
	case r.Same == 0:
		return errors.New("no message could be compared, so the replay shows nothing")
	}
	return nil
}

// printSafeJSON prints JSON, and also escapes the characters that JSON allows but that would control a terminal.
func printSafeJSON(w io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, out.String())
	return err
}

func printReplay(w io.Writer, r *replay.Report) {
	if r.Messages == 0 {
		fmt.Fprintf(w, "No stored message of %s matches. Try an earlier --since.\n", r.Channel)
		return
	}
	for _, g := range r.Differences {
		fmt.Fprintln(w, groupLine(g))
		for _, sample := range g.Samples {
			fmt.Fprintf(w, "  message %s\n", sample.ID)
			for _, line := range sample.Diff {
				fmt.Fprintf(w, "    %s\n", printable(line))
			}
		}
		fmt.Fprintln(w)
	}
	printGroups(w, "Not compared", r.Skipped)
	printGroups(w, "Notes", r.Notes)
	fmt.Fprintf(w, "Replayed %s of %s: %d would change, %d would not, %d not compared.\n", countMessages(r.Messages), r.Channel,
		r.Different, r.Same, r.NotCompared)
	if len(r.HeadersNotCompared) > 0 {
		fmt.Fprintf(w, "A replay does not compare the headers or parameters of %s. Check those with sluice test.\n",
			strings.Join(r.HeadersNotCompared, ", "))
	}
	if r.Limited {
		fmt.Fprintln(w, "There are more messages than --limit.")
	}
}

func printGroups(w io.Writer, heading string, groups []replay.Group) {
	if len(groups) == 0 {
		return
	}
	fmt.Fprintln(w, heading+":")
	for _, g := range groups {
		line := groupLine(g)
		if len(g.Samples) > 0 {
			line += " (such as " + g.Samples[0].ID + ")"
		}
		fmt.Fprintln(w, "  "+line)
	}
	fmt.Fprintln(w)
}

func groupLine(g replay.Group) string {
	line := countMessages(g.Count)
	if g.Queue != "" {
		line += " in " + g.Queue
	}
	return printable(line + ": " + g.Summary)
}
