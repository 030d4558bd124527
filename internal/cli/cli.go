package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

type commands struct {
	Demo     demoCommand     `cmd:"" help:"Run the example channels with sample traffic, a private PostgreSQL and a local SQS. It never uses AWS, and keeps its data for the next run."`
	Init     initCommand     `cmd:"" help:"Write a first channel, with its tests and a schema for your editor. It overwrites nothing."`
	Serve    serveCommand    `cmd:"" help:"Run your channels, with the API and the console. It does not start if a channel file has a mistake."`
	Validate validateCommand `cmd:"" help:"Check channel files, without touching the network or a database. It exits with 1 if it finds a mistake. Name the files of branch targets too."`
	Schema   schemaCommand   `cmd:"" help:"Print the JSON Schema of channel files, for editors. It covers keys, types and choices; validate checks the rest."`
	Reload   reloadCommand   `cmd:"" help:"Make a running server read its channel files again. It needs an administrator's token."`
	Test     testCommand     `cmd:"" help:"Run the tests of your channels, without touching the network or a database. It exits with 1 if a test fails or none is found."`
	Replay   replayCommand   `cmd:"" help:"Show what an edited channel would have done to the stored messages. It sends and writes nothing."`
	Status   statusCommand   `cmd:"" help:"Show the status of a running server's channels: what is unhealthy, and why messages wait."`
	Messages messagesCommand `cmd:"" help:"Search, export, import, requeue, retry or error the messages of a running server."`
	User     userCommand     `cmd:"" help:"Manage users and API tokens, directly in the database."`
	SQS      sqsCommand      `cmd:"" name:"sqs" help:"Look at Amazon SQS queues, send to one, or move dead letters back."`
	HL7      hl7Command      `cmd:"" name:"hl7" help:"Send HL7 v2 messages."`
	LocalSQS localSQSCommand `cmd:"" name:"local-sqs" help:"Run an in-memory SQS for development. It checks no credentials, so keep it on loopback. It speaks only the JSON protocol, has no tags, permissions or encryption, and finishes move tasks at once."`
	Migrate  migrateCommand  `cmd:"" help:"Bring the database's schema up to date, or check whether it is."`
	Health   healthCommand   `cmd:"" help:"Ask a running server whether it is ready. It exits with 0 if /readyz answers 200 within 5s, and needs no token."`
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

// Run executes a command line. It returns 0 for success, 1 for a failure and 2 for a command line that cannot be
// parsed.
func Run(args []string, kinds []devices.Kind, stdout, stderr io.Writer) int {
	printedHelp := false
	parser := kong.Must(new(commands), kong.Name("sluice"),
		kong.Description("Sluice runs channels of messages through durable queues on PostgreSQL. Start with: sluice demo"),
		kong.DefaultEnvars("SLUICE"), kong.Writers(stdout, stderr), kong.Exit(func(int) { printedHelp = true }),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), positive(units.ParseDuration)),
		kong.TypeMapper(reflect.TypeFor[devices.Size](), positive(units.ParseSize)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if printedHelp {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "sluice: %v (see sluice --help)\n", err)
		return 2
	}
	log := slog.New(slog.NewTextHandler(stderr, nil))
	err = command.Run(&process{kinds: kinds, stdout: stdout, stderr: stderr, log: log})
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintf(stderr, "sluice: %v\n", err)
	}
	return 1
}

// positive parses a flag with the syntax of channel files, and refuses 0.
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
