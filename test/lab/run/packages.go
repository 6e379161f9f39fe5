package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// testPackage is a package as go list describes it, and its tests that only the tag lab brings in.
type testPackage struct {
	ImportPath, Dir           string
	TestGoFiles, XTestGoFiles []string
	tests                     []string
}

func findPackages(ctx context.Context, patterns []string) ([]testPackage, error) {
	if len(patterns) == 0 {
		patterns = []string{"./..."}
	}
	args := []string{"list", "-tags=lab", "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles"}
	list := exec.CommandContext(ctx, "go", append(args, patterns...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	var packages []testPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var pkg testPackage
		if err := decoder.Decode(&pkg); err != nil {
			return nil, err
		}
		if err := pkg.findTests(); err != nil {
			return nil, err
		}
		if len(pkg.tests) > 0 {
			packages = append(packages, pkg)
		}
	}
	if len(packages) == 0 {
		return nil, errors.New("no test in " + strings.Join(patterns, " ") + " has the build tag lab")
	}
	return packages, nil
}

// findTests leaves out the package's ordinary tests, which an emulator would only run more slowly.
func (p *testPackage) findTests() error {
	for _, name := range slices.Concat(p.TestGoFiles, p.XTestGoFiles) {
		ordinary, err := build.Default.MatchFile(p.Dir, name)
		if err != nil {
			return err
		}
		if ordinary {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && strings.HasPrefix(f.Name.Name, "Test") &&
				f.Name.Name != "TestMain" {
				p.tests = append(p.tests, f.Name.Name)
			}
		}
	}
	return nil
}
