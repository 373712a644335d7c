project('cartcore', 'c', 'cython',
        meson_version: '>=1.3',
        default_options: ['buildtype=release', 'c_std=gnu11'])

fs = import('fs')
py = import('python').find_installation(pure: false)
checked = get_option('checked')

# No fused multiply-add: a tree must not depend on the instruction set.
c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing',
          '-DCARTCORE_CHECKED=@0@'.format(checked.to_int())]
link_args = []
if checked
  link_args += ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  c_args += link_args + ['-O1', '-g', '-UNDEBUG']
endif
bounds = checked ? 'True' : 'False'
cython_args = ['-X', 'boundscheck=@0@,initializedcheck=@0@'.format(bounds),
               '-X', 'wraparound=False,cdivision=True,auto_pickle=False']

kernels = [
  '_arena', '_bounds', '_buckets', '_categories', '_columns', '_criteria', '_draws', '_engine',
  '_filling', '_flatten', '_groups', '_growth', '_levels', '_linear', '_lists', '_maps', '_median',
  '_moments', '_parts', '_rating', '_remote', '_renumbering', '_screen',
  '_setting', '_sorting', '_splitter', '_stretches', '_summary', '_sweeps', '_tables',
  '_workers', 'tree/_paths', 'tree/_predictor', 'tree/_pruning', 'tree/_shap',
  'tree/_links', 'tree/_path_scores', 'tree/_shrinkage',
  'tree/_averaging', 'tree/_bootstrap', 'tree/_descent', 'tree/_forks', 'tree/_reader',
]
foreach kernel : kernels
  source = 'cartcore' / kernel + '.pyx'
  py.extension_module(fs.stem(source), source,
                      c_args: c_args, link_args: link_args, cython_args: cython_args,
                      subdir: fs.parent(source), install: true)
endforeach

install_subdir('cartcore', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
               exclude_directories: ['__pycache__', 'cli/__pycache__', 'cluster/__pycache__',
                                     'estimators/__pycache__', 'export/__pycache__',
                                     'inputs/__pycache__'])
