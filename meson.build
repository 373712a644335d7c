project('cartcore', 'c', 'cython',
        meson_version: '>=1.3',
        default_options: ['buildtype=release', 'c_std=gnu11,c11'])

py = import('python').find_installation(pure: false)
checked = get_option('checked')

# No fused multiply-add: a tree must not depend on the instruction set.
gnu_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing']
cc = meson.get_compiler('c')
c_args = []
if cc.get_id() == 'msvc'
  assert(cc.version().version_compare('>=19.30'),
         'Visual Studio 2022 or later is needed, since earlier ones may fuse multiply-adds')
  c_args += '/fp:precise'
  always_inline = '__forceinline'
else
  foreach arg : gnu_args
    c_args += cc.get_id() == 'clang-cl' ? '/clang:' + arg : arg
  endforeach
  always_inline = 'inline __attribute__((always_inline))'
endif
if host_machine.cpu_family() == 'x86_64' and cc.get_id() != 'msvc'
  c_args += '-msse4.2'  # counts bits in one instruction; NumPy asks as much of the processor
endif
c_args += ['-DCYTHON_INLINE=@0@'.format(checked ? 'inline' : always_inline),
           '-DCARTCORE_CHECKED=@0@'.format(checked.to_int())]
if host_machine.system() == 'windows'
  c_args += '-D_USE_MATH_DEFINES'  # for M_LOG2E and its like
endif
if py.language_version() == '3.13'
  # It may have a NumPy before 2.4.2, whose buffers are not safe to share without the GIL.
  c_args += '-DCYTHON_FREETHREADING_COMPATIBLE=0'
endif
link_args = []
if not checked
  c_args += '-DCYTHON_WITHOUT_ASSERTIONS'
else
  link_args += ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  c_args += link_args + ['-O1', '-g', '-UNDEBUG']
endif
bounds = checked ? 'True' : 'False'
# A warning is an error, so that a criterion's table cannot leave a field out.
cython_args = ['-Werror', '-X', 'boundscheck=@0@,initializedcheck=@0@'.format(bounds),
               '-X', 'wraparound=False,cdivision=True,auto_pickle=False',
               '-X', 'freethreading_compatible=True']

# Every .pyx file is a module, so a new kernel or criterion needs no line here.
fs = import('fs')
find = 'import glob, sys; print(*sorted(glob.glob(sys.argv[1], root_dir=sys.argv[2], recursive=True)))'
package = meson.current_source_dir() / 'cartcore'
foreach path : run_command(py, '-c', find, '**/*.pyx', package, check: true).stdout().split()
  source = 'cartcore' / path
  py.extension_module(fs.stem(source), source,
                      c_args: c_args, link_args: link_args, cython_args: cython_args,
                      subdir: fs.parent(source), install: true)
endforeach

caches = ['__pycache__']
foreach folder : run_command(py, '-c', find, '*/', package, check: true).stdout().split()
  caches += folder / '__pycache__'
endforeach
install_subdir('cartcore', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
               exclude_directories: caches)
