; The first frozen value is both stored and returned, so it may not be frozen again in a vector.
; passes: bundle

define i32 @f(ptr noalias %a, ptr noalias %out) "target-cpu"="x86-64-v3" {
  %pa0 = getelementptr i32, ptr %a, i64 0
  %po0 = getelementptr i32, ptr %out, i64 0
  %a0 = load i32, ptr %pa0
  %s0 = shl i32 %a0, %a0
  %f0 = freeze i32 %s0
  store i32 %f0, ptr %po0
  %pa1 = getelementptr i32, ptr %a, i64 1
  %po1 = getelementptr i32, ptr %out, i64 1
  %a1 = load i32, ptr %pa1
  %s1 = shl i32 %a1, %a1
  %f1 = freeze i32 %s1
  store i32 %f1, ptr %po1
  %pa2 = getelementptr i32, ptr %a, i64 2
  %po2 = getelementptr i32, ptr %out, i64 2
  %a2 = load i32, ptr %pa2
  %s2 = shl i32 %a2, %a2
  %f2 = freeze i32 %s2
  store i32 %f2, ptr %po2
  %pa3 = getelementptr i32, ptr %a, i64 3
  %po3 = getelementptr i32, ptr %out, i64 3
  %a3 = load i32, ptr %pa3
  %s3 = shl i32 %a3, %a3
  %f3 = freeze i32 %s3
  store i32 %f3, ptr %po3
  ret i32 %f0
}
