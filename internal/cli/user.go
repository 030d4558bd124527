package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

type userCommand struct {
	Add     userAddCommand     `cmd:"" help:"Add a user. The password is asked for, or read from standard input."`
	List    userListCommand    `cmd:"" help:"List the users."`
	Passwd  userPasswdCommand  `cmd:"" help:"Set a user's password, and end their sessions."`
	Role    userRoleCommand    `cmd:"" help:"Set a user's role, and end their sessions."`
	Disable userDisableCommand `cmd:"" help:"Disable a user, with their sessions and tokens."`
	Enable  userEnableCommand  `cmd:"" help:"Enable a disabled user."`
	Remove  userRemoveCommand  `cmd:"" help:"Remove a user with their sessions and tokens."`
	Token   userTokenCommand   `cmd:"" help:"Make, list or revoke a user's API tokens."`
}

// open calls run with direct access to the database, so it needs neither a server nor a Sluice token.
func (f databaseFlags) open(p *process, run func(context.Context, access.Accounts) error) error {
	return f.withDatabase(p, func(ctx context.Context, url string) error {
		if _, err := repository.Migrate(ctx, url, p.printProgress); err != nil {
			return err
		}
		db, err := repository.Open(ctx, url)
		if err != nil {
			return err
		}
		defer db.Close()
		return run(ctx, access.New(db))
	})
}

type userArgs struct {
	User string `arg:"" help:"The user's name."`
	databaseFlags
}

// change runs do and records it in the audit log, under a name that no user can have.
func (a userArgs) change(p *process, action, detail string, do func(context.Context, access.Accounts) error) error {
	return a.open(p, func(ctx context.Context, accounts access.Accounts) error {
		if err := do(ctx, accounts); err != nil {
			return err
		}
		entry := account.AuditEntry{
			Actor:   access.CommandLine,
			Action:  action,
			Path:    "/users/" + access.UserName(a.User),
			Detail:  detail,
			Outcome: access.AuditDone,
		}
		if _, err := accounts.Record(ctx, entry, true); err != nil {
			return fmt.Errorf("the change was made, but could not be recorded in the audit log: %w", err)
		}
		fmt.Fprintf(p.stderr, "Done: %s (%s).\n", action, detail)
		return nil
	})
}

func (a userArgs) edit(p *process, c access.UserChange) error {
	return a.change(p, "change a user", a.User+": "+c.String(), func(ctx context.Context, accounts access.Accounts) error {
		_, err := accounts.ChangeUser(ctx, a.User, c)
		return err
	})
}

// readPassword asks twice at a terminal, and otherwise takes the first line of standard input.
func readPassword(p *process) (*string, error) {
	stdin := int(os.Stdin.Fd())
	if !term.IsTerminal(stdin) {
		line, err := bufio.NewReader(io.LimitReader(os.Stdin, 4096)).ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("read the password from standard input: %w", err)
		}
		return new(strings.TrimPrefix(strings.TrimRight(line, "\r\n"), "\uFEFF")), nil
	}
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Repeat the password: "} {
		fmt.Fprint(p.stderr, prompt)
		line, err := term.ReadPassword(stdin)
		fmt.Fprintln(p.stderr)
		if err != nil {
			return nil, fmt.Errorf("read the password: %w", err)
		}
		typed[i] = string(line)
	}
	if typed[0] != typed[1] {
		return nil, errors.New("the two passwords differ")
	}
	return &typed[0], nil
}

type userAddCommand struct {
	userArgs
	Role       account.Role `enum:"viewer,operator,administrator" default:"viewer" help:"One of viewer, operator and administrator."`
	NoPassword bool         `help:"Add a program, which only uses tokens."`
}

func (c *userAddCommand) Run(p *process) (err error) {
	user := access.NewUser{Name: c.User, Role: c.Role}
	if !c.NoPassword {
		if user.Password, err = readPassword(p); err != nil {
			return err
		}
	}
	return c.change(p, "add a user", fmt.Sprintf("%s, role %s", c.User, c.Role), func(ctx context.Context, accounts access.Accounts) error {
		_, err := accounts.AddUser(ctx, user)
		return err
	})
}

type userListCommand struct{ databaseFlags }

func (c *userListCommand) Run(p *process) error {
	return c.open(p, func(ctx context.Context, accounts access.Accounts) error {
		users, err := accounts.Users(ctx)
		if err != nil {
			return err
		}
		return p.print(false, nil, func(table io.Writer) {
			fmt.Fprintln(table, "NAME\tROLE\tSIGN-IN\tDISABLED\tLAST SIGN-IN")
			for _, u := range users {
				role := string(u.Role)
				if u.Suspended {
					role += " (suspended)"
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%s\n", u.Name, role, u.SignInMethod(), u.Disabled, timeOrNever(u.SignedInAt))
			}
		})
	})
}

func timeOrNever(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return t.UTC().Format(time.RFC3339)
}

type userPasswdCommand struct{ userArgs }

func (c *userPasswdCommand) Run(p *process) error {
	password, err := readPassword(p)
	if err != nil {
		return err
	}
	return c.edit(p, access.UserChange{Password: password})
}

type userRoleCommand struct {
	userArgs
	Role account.Role `arg:"" enum:"viewer,operator,administrator" help:"One of viewer, operator and administrator."`
}

func (c *userRoleCommand) Run(p *process) error { return c.edit(p, access.UserChange{Role: c.Role}) }

type userDisableCommand struct{ userArgs }

func (c *userDisableCommand) Run(p *process) error {
	return c.edit(p, access.UserChange{Disabled: new(true)})
}

type userEnableCommand struct{ userArgs }

func (c *userEnableCommand) Run(p *process) error {
	return c.edit(p, access.UserChange{Disabled: new(false)})
}

type userRemoveCommand struct{ userArgs }

func (c *userRemoveCommand) Run(p *process) error {
	return c.change(p, "remove a user", c.User, func(ctx context.Context, accounts access.Accounts) error {
		return accounts.RemoveUser(ctx, c.User)
	})
}

type userTokenCommand struct {
	userArgs
	Name      string        `arg:"" optional:"" help:"What the token is for. Without it the user's tokens are listed."`
	Role      account.Role  `placeholder:"ROLE" help:"A role no higher than the user's (the user's)."`
	ExpiresIn time.Duration `placeholder:"TIME" help:"How long the token lasts, such as 90d (for ever)."`
	Revoke    bool          `help:"Revoke the token, and make none."`
}

func (c *userTokenCommand) Run(p *process) error {
	detail := fmt.Sprintf("%q of %s", c.Name, c.User)
	switch {
	case c.Name == "" && (c.Revoke || c.ExpiresIn != 0 || c.Role != ""):
		return errors.New("name the token after the user: sluice user token USER NAME")
	case c.Name == "":
		return c.open(p, func(ctx context.Context, accounts access.Accounts) error { return c.list(ctx, p, accounts) })
	case c.Revoke:
		return c.change(p, "revoke a token", detail, func(ctx context.Context, accounts access.Accounts) error {
			_, err := accounts.RevokeToken(ctx, c.User, c.Name)
			return err
		})
	}
	detail = fmt.Sprintf("%s, role %s", detail, cmp.Or(c.Role, "as the user's"))
	return c.change(p, "make a token", detail, func(ctx context.Context, accounts access.Accounts) error {
		_, secret, err := accounts.AddToken(ctx, c.User, access.NewToken{Name: c.Name, Role: c.Role, Life: c.ExpiresIn})
		if err == nil {
			_, err = fmt.Fprintln(p.stdout, secret)
		}
		return err
	})
}

func (c *userTokenCommand) list(ctx context.Context, p *process, accounts access.Accounts) error {
	_, tokens, err := accounts.Tokens(ctx, c.User)
	if err != nil {
		return err
	}
	return p.print(false, nil, func(table io.Writer) {
		fmt.Fprintln(table, "NAME\tROLE\tEXPIRES\tLAST USE")
		for _, t := range tokens {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", t.Name, t.Role, timeOrNever(t.ExpiresAt), timeOrNever(t.UsedAt))
		}
	})
}
