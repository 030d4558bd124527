package config

import (
	"cmp"
	"fmt"
	"os"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A Loader checks channel files. It touches no network, and reads no file but
// those it is given and those that hold their secrets.
type Loader struct {
	// Kinds are the types of device that a file may name, besides the queue and the branch.
	Kinds []devices.Kind
	// Env looks up a variable. If it is nil, the process's environment is used.
	Env func(name string) (string, bool)
	// MaxFileSize caps a channel file, and a secret's file. 0 means 1MB.
	MaxFileSize devices.Size
	// Limits bound the channels' jq and templates.
	Limits query.Limits
	// WithoutSecrets gives a ${secret:NAME} that is not at hand a placeholder, in place of a
	// finding. [Channel.Unchecked] lists the settings that got one. Such a channel is not for serving.
	WithoutSecrets bool
	// WithoutVariables does the same for a ${NAME} that is unset and has no default.
	WithoutVariables bool
}

// Parse checks the contents of one file. It returns a channel or findings, never both.
// It cannot tell whether a branch's targets exist; [Loader.Load] does.
func (l Loader) Parse(file string, data []byte) (*Channel, Findings) {
	d := l.newDecoder(file)
	channel, _ := d.channel(data)
	if findings := d.finish(); findings != nil {
		return nil, findings
	}
	return channel, nil
}

// Decode checks the settings of one device alone, without name, type, retry or
// timeout. It returns a config for kind.Open or findings, never both.
func (l Loader) Decode(kind devices.Kind, settingsYAML string) (config any, findings Findings) {
	d := l.newDecoder(kind.Type)
	config = kind.NewConfig()
	if root, ok := d.document([]byte(settingsYAML)); ok {
		if root == nil {
			root = &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}
		}
		if d.expect(root, nil, yaml.MappingNode, "a mapping of settings") {
			d.fill(root, d.entries(root), nil, config)
		}
	}
	if findings := d.finish(); findings != nil {
		return nil, findings
	}
	return config, nil
}

func (l Loader) maxFileSize() devices.Size { return cmp.Or(l.MaxFileSize, devices.MB) }

// A decoder is the state of checking one file.
type decoder struct {
	Loader
	file string
	// data is the file, and lines its text once a finding has needed it.
	data     []byte
	lines    [][]rune
	findings Findings
	secrets  secrets
	// unchecked names the settings that hold placeholders, and stoodIn has the text of those that took it.
	unchecked Findings
	stoodIn   map[*yaml.Node]text
	// filled holds what each setting came to, once its variables were filled in.
	filled []string
	// credentials are the scalars that are secrets as a whole.
	credentials map[*yaml.Node]bool
	// spoiled holds the current device's settings that could not be read, so
	// that one mistake is not reported again as its consequences.
	spoiled pathSet
	// secretAsData says that a setting of the current device holds a secret, and is not a
	// [devices.Secret]. secretInJQ says that jq can compute with one.
	secretAsData, secretInJQ bool
	// keyed holds the entries of the mappings that find has looked in.
	keyed map[*yaml.Node]map[string]entry
	// targets are the queues that the file's branches name.
	targets []target
	// claimants are the file's devices that must be checked against other channels'.
	claimants []link
	// renameNode is where the file gives the channel's old name.
	renameNode *yaml.Node
	// inTestFile is set if the file holds tests, and not a channel.
	inTestFile bool
}

func (l Loader) newDecoder(file string) *decoder {
	if l.Env == nil {
		l.Env = os.LookupEnv
	}
	return &decoder{Loader: l, file: file, keyed: map[*yaml.Node]map[string]entry{}, credentials: map[*yaml.Node]bool{}, stoodIn: map[*yaml.Node]text{}}
}

// report adds a finding at n, about the setting at p if p is not empty.
func (d *decoder) report(n *yaml.Node, p path, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if len(p) > 0 {
		message = p.String() + ": " + message
	}
	d.findings = append(d.findings, Finding{d.file, n.Line, n.Column, message})
}

// spoil reports that the setting at p could not be read.
func (d *decoder) spoil(n *yaml.Node, p path, format string, args ...any) {
	d.spoiled.add(p)
	d.report(n, p, format, args...)
}

// finish returns the findings, redacted only now that every secret is known.
func (d *decoder) finish() Findings {
	redactor := redact.New(d.secrets...)
	for i := range d.findings {
		d.findings[i].Message = redactor.String(d.findings[i].Message)
	}
	return d.findings.sorted()
}
