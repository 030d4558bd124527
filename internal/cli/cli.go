// Package cli is the sluice command, with a file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

type commands struct {
	Demo     demoCommand     `cmd:"" help:"Run the example channels with sample traffic, a private PostgreSQL and a local SQS."`
	Init     initCommand     `cmd:"" help:"Write a first channel, with its tests and a schema for your editor."`
	Serve    serveCommand    `cmd:"" help:"Run your channels, with the API and the console."`
	Validate validateCommand `cmd:"" help:"Check channel files, without touching the network or a database."`
	Schema   schemaCommand   `cmd:"" help:"Print the JSON Schema of channel files, for editors."`
	Reload   reloadCommand   `cmd:"" help:"Have a running server read its channel files again."`
	Test     testCommand     `cmd:"" help:"Run the tests of your channels, without touching the network or a database."`
	Replay   replayCommand   `cmd:"" help:"Show what an edited channel would have done to the stored messages. It sends and writes nothing."`
	Status   statusCommand   `cmd:"" help:"Say how the channels of a running server stand: what is unhealthy, and why messages wait."`
	Messages messagesCommand `cmd:"" help:"Search, export, import, requeue, retry or error the messages of a running server."`
	User     userCommand     `cmd:"" help:"Manage users and API tokens, straight in the database."`
	SQS      sqsCommand      `cmd:"" name:"sqs" help:"Look at Amazon SQS queues, send to one, or move dead letters back."`
	LocalSQS localSQSCommand `cmd:"" name:"local-sqs" help:"Run an in-memory SQS for development."`
	Migrate  migrateCommand  `cmd:"" help:"Bring the database's schema up to date, or check whether it is."`
	Health   healthCommand   `cmd:"" help:"Ask a running server whether it is ready. The exit code is the answer."`
	Version  versionCommand  `cmd:"" help:"Print the version of this program."`
}

// A process is what every subcommand works with.
type process struct {
	kinds          []devices.Kind
	stdout, stderr io.Writer
	log            *slog.Logger
}

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("reported")

// Run carries out a command line. It returns 0 for success, 1 for a failure
// and 2 for a command line that cannot be understood.
func Run(args []string, kinds []devices.Kind, stdout, stderr io.Writer) int {
	helped := false
	parser := kong.Must(new(commands), kong.Name("sluice"),
		kong.Description("Sluice runs channels of messages through durable queues on PostgreSQL. Start with: sluice demo"),
		kong.DefaultEnvars("SLUICE"), kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), positive(units.ParseDuration)),
		kong.TypeMapper(reflect.TypeFor[devices.Size](), positive(units.ParseSize)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "sluice: %v (see sluice --help)\n", err)
		return 2
	}
	err = command.Run(&process{kinds, stdout, stderr, slog.New(slog.NewTextHandler(stderr, nil))})
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintf(stderr, "sluice: %v\n", err)
	}
	return 1
}

// positive reads a flag as a channel file would spell it.
func positive[T ~int64](parse func(string) (T, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("value", &text); err != nil {
			return err
		}
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errors.New("it must be above 0")
		}
		target.SetInt(int64(value))
		return err
	}
}

// signalContext returns a context that ends at SIGINT or SIGTERM.
func signalContext() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

// untilSignal calls run with a context that ends at the first SIGINT or
// SIGTERM, and one that ends at the second. A third ends the process.
func (p *process) untilSignal(run func(ctx, hurry context.Context) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	hurry, hasten := context.WithCancel(context.Background())
	defer stop()
	defer hasten()

	ended := make(chan error, 1)
	go func() { ended <- run(ctx, hurry) }()
	for {
		select {
		case err := <-ended:
			signal.Stop(signals)
			return err
		case <-signals:
			if ctx.Err() == nil {
				p.log.Info("stopping; a second signal hurries it")
				stop()
			} else {
				p.log.Info("hurrying")
				hasten()
				signal.Stop(signals)
			}
		}
	}
}
