package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/web/apitype"
)

type eraseCommand struct {
	Field   string `arg:"" help:"The declared field that identifies the person."`
	Value   string `arg:"" help:"The person's value. With -, it is read from standard input, which keeps it out of the shell's history."`
	Waiting bool   `help:"Erase queued and delayed messages too. They are then never delivered."`
	DryRun  bool   `help:"Count the messages, and change nothing."`
	Yes     bool   `short:"y" help:"Do not ask."`
	NoWait  bool   `help:"Start the erasure, and do not follow it."`
	JSON    bool   `help:"Print JSON."`
	serverFlags
}

func (c *eraseCommand) Run(p *process) error {
	value, err := c.readValue()
	if err != nil {
		return err
	}
	request := apitype.ErasureRequest{Field: c.Field, Value: value, Waiting: c.Waiting, DryRun: true}
	var counted apitype.Erasure
	err = c.connect(func(ctx context.Context, api *client) error { return api.post(ctx, "/erasures", request, &counted) })
	if err != nil {
		return err
	}
	if c.DryRun {
		return p.print(c.JSON, counted, func(w io.Writer) { printErasure(w, counted) })
	}
	// No signal is caught while the question is open, so Ctrl-C ends it.
	if !c.Yes {
		question := process{stdout: p.stderr}
		_ = question.print(false, nil, func(w io.Writer) { printErasure(w, counted) }) // the answer decides, also if this cannot be shown
		if !confirm(p.stderr, "Erase this person? This cannot be undone.") {
			return errors.New("nothing was erased; answer y, or add --yes")
		}
	}
	request.DryRun = false
	return c.connect(func(ctx context.Context, api *client) error { return c.erase(ctx, p, api, request) })
}

func (c *eraseCommand) readValue() (string, error) {
	if c.Value != "-" {
		return c.Value, nil
	}
	if !c.Yes && !c.DryRun {
		return "", errors.New("a value from standard input needs --yes or --dry-run, because no answer can be read after it")
	}
	input, err := io.ReadAll(io.LimitReader(os.Stdin, 64<<10))
	value := strings.TrimSpace(strings.TrimPrefix(string(input), "\uFEFF"))
	if strings.Contains(value, "\n") {
		return "", errors.New("standard input has several lines; an erasure takes one value")
	}
	return value, err
}

func (c *eraseCommand) erase(ctx context.Context, p *process, api *client, request apitype.ErasureRequest) error {
	var erasure apitype.Erasure
	err := api.post(ctx, "/erasures", request, &erasure)
	if errors.As(err, new(apiError)) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w; the erasure may have started, and it is safe to run the command again", err)
	}
	if !c.NoWait {
		if err := followErasure(ctx, api, &erasure, newProgress(p.stderr)); err != nil {
			return fmt.Errorf("%w; the erasure continues, and %s/erasures/%s shows it", err, api.base, printable(erasure.ID))
		}
	}
	err = p.print(c.JSON, erasure, func(w io.Writer) { printErasure(w, erasure) })
	if err == nil && erasure.State == "incomplete" {
		return errReported
	}
	return err
}

// followErasure keeps an erasure up to date until it has finished.
func followErasure(ctx context.Context, api *client, erasure *apitype.Erasure, bar *progress) error {
	defer bar.end()
	lastResponse := time.Now()
	for erasure.State == "running" {
		bar.show(0, 0, printable(erasure.Summary))
		backoff.Sleep(ctx, jobPoll)
		var latest apitype.Erasure
		err := api.get(ctx, "/erasures/"+url.PathEscape(erasure.ID), nil, &latest)
		if err == nil {
			*erasure = latest
			lastResponse = time.Now()
		} else if ctx.Err() != nil || time.Since(lastResponse) > jobFollowTimeout {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

func printErasure(w io.Writer, e apitype.Erasure) {
	if e.ID != "" {
		fmt.Fprintf(w, "Erasure %s, started by %s at %s\n", printable(e.ID), printable(e.By), e.CreatedAt.Format(time.RFC3339))
	}
	fmt.Fprintln(w, printable(e.Summary))
	if len(e.Counts) > 0 {
		fmt.Fprintln(w, "QUEUE\tSTATE\tREMOVED\tEMPTIED\tLEFT")
	}
	for _, c := range e.Counts {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\n", printable(c.Channel+"/"+c.Queue), printable(string(c.State)), c.Removed, c.Emptied, c.Left)
	}
	for _, kind := range slices.Sorted(maps.Keys(e.Scrubbed)) {
		fmt.Fprintf(w, "Also removed from %s: %d\n", printable(kind), e.Scrubbed[kind])
	}
	for _, sentence := range slices.Concat(e.Problems, e.Notes) {
		fmt.Fprintln(w, printable(sentence))
	}
	if len(e.SparedIDs) > 0 {
		fmt.Fprintln(w, "Related messages that stay:", printable(strings.Join(e.SparedIDs, " ")))
	}
	if len(e.MentionIDs) > 0 {
		fmt.Fprintln(w, "Messages that still contain the value:", printable(strings.Join(e.MentionIDs, " ")))
	}
}
